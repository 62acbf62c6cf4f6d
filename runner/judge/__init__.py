"""Arrays and a standard to a verdict. It knows nothing of operators, devices or torch."""
