"""Adds to the emitted project what takes the simulator or a decoder: the probe's data, and the example."""
