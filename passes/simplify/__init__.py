"""Inlines functions, lifts old opsets, infers types and folds constants."""
