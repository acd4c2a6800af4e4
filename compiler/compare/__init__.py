"""Judges a compiled model against onnxruntime in three stages: run both sides, decode, and score."""
