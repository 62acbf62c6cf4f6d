"""Writes the cases of `@aten` from the samples that PyTorch tests its own operators on."""
