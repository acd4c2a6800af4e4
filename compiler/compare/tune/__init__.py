"""Finds a small set of nodes to keep in float32, so that a comparison passes."""
