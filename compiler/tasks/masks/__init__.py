"""Label maps and multi-label masks."""
