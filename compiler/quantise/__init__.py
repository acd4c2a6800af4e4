"""Turns a float model into a QDQ one: statistics, then ranges and weights, then the layers that stay in float."""
