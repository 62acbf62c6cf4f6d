"""A case with all its tensors in one file: writing, finding and judging again. Nothing here imports torch."""
