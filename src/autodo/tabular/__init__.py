"""Numba kernels for small MDPs. `model`, `formulas` and `strategy` need NumPy alone; the rest load Numba."""
