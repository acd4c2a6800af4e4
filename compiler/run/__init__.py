"""Runs a program: in the simulator, or as emitted C++."""
