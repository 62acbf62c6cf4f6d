"""Turns one case into one record. Read `pipeline` first; `engine` runs it for task after task.

1. `execute` calls the `operator`, under `torch_compile` if the case asks.
2. `comparisons` sets each output beside what `runner.reference` expects, with a `baseline` on demand.
"""
