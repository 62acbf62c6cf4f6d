"""Other tools' cases to YAML. Never imports torch."""
