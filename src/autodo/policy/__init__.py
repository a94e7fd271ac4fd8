"""What ships: the codec, the forward pass and the policy file. Imports NumPy and nothing heavier."""
