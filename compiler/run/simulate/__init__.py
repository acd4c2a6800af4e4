"""Runs a routine on the CPU, in the memory that its plan lays out."""
