"""The builder, the registry of rules, and the walk over a graph."""
