"""The second back end: an ONNX file that the vendor's converter, ATC, reads exactly."""
