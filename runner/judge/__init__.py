"""This package turns comparisons into verdicts, and those into a case's record. It knows no devices and no torch."""
