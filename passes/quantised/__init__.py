"""Quantised models. Every spelling of them becomes QuantizeLinear and DequantizeLinear around float operators."""
