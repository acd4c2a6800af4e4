"""Tells the operators of quantised models by their names."""

ASCEND_OPERATORS = ("AscendQuant", "AscendDequant", "AscendAntiQuant")
_MARKS = ("Quantize", "Dequantize", "QLinear", "QGemm", "Integer", "NBits")


def is_quantised_operator(op: str) -> bool:
    return (op.startswith("Ascend") and "uant" in op) or any(mark in op for mark in _MARKS)
