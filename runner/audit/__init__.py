"""runner audit: scores standards and users' cases against planted faults."""
