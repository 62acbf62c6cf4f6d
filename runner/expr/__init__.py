"""Holds the expression language: its names, its checker and its evaluators. Nothing here imports torch."""
