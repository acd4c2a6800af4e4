"""Compiled kernels for the calls that take the time. Each is tested against its operator's NumPy meaning."""
