"""TTK's tables of cases."""
