"""The rules from ONNX nodes to aclnn calls, a family to a file. `catalogue.py` lists them."""
