"""ATK's case files."""
