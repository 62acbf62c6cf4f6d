"""Planted faults, and shrinking."""
