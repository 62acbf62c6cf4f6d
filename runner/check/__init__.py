"""This package is `runner check --deep`, which finds what can be learnt about a case with no device."""
