"""The JAX parts that agents share. JAX itself loads on first use."""
