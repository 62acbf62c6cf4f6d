"""Comparisons to verdicts, and verdicts to a case's record. It knows nothing of devices or torch."""
