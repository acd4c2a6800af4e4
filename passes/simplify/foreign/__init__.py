"""Operators of other runtimes and exporters, restated as standard ONNX nodes."""
