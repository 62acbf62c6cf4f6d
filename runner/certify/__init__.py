"""Sets the results of an acceptance run against what its plan requires. Needs neither a device nor torch."""
