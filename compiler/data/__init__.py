"""Reads the files that users feed to a model."""
