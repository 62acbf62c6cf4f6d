"""This package converts other tools' cases to YAML. It imports torch only to try a call or to run a task."""
