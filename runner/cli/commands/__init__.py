"""Each command has one module here, with `add_arguments(parser)` and a `run(args)` that returns the exit code."""
