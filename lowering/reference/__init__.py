"""NumPy kernels too long to sit in their operator's declaration."""
