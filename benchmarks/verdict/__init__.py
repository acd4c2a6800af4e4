"""Measures the verdict itself: plants damage in a model's outputs, and counts false passes and false failures."""
