"""This package sets an acceptance run's results against what its plan requires. It needs no device and no torch."""
