"""Looks for the cause of a difference. Nothing here changes a verdict."""
