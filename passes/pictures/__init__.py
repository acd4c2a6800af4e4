"""Describes frames and their preprocessing, once: for reading samples, for compiling, and for AIPP."""
