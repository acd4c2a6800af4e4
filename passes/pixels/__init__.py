"""The pass that puts the way from a camera's bytes to the model's input ahead of the graph."""
