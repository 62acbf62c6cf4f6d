"""This package turns YAML files into validated cases and standards. Nothing here imports torch."""
