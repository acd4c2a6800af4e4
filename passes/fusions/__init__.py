"""Rewrites that turn a spelled-out pattern into the operator that it is. `fuse.py` lists them."""
