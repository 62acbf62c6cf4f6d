"""runner check --deep: what can be learnt about a case with no device."""
