"""Holds number formats, stored arrays, files, draws, and the functions that expressions call on tensors."""
