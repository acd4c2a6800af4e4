"""Runs emitted C++: on a board, or on this machine against an implementation of CANN that the simulator backs."""
