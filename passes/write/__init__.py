"""Writes a graph back as ONNX."""
