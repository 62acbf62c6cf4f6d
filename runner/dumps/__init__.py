"""Writes, finds and judges again the files that hold a case with all its tensors. Nothing here imports torch."""
