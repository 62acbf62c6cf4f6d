"""This package evaluates a standard's formulas over a result and its golden."""
