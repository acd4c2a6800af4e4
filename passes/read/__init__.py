"""Reads an ONNX file into a graph."""
