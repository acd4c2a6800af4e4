"""Element types, sizes and tensors."""
