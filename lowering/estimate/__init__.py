"""The estimated time and tiling of a call."""
