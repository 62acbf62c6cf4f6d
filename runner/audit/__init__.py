"""This package is `runner audit`, which scores standards and users' cases against planted faults."""
