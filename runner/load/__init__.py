"""YAML files to validated cases and standards. Nothing here imports torch."""
