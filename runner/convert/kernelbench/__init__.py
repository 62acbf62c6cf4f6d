"""KernelBench's tasks: a Python file with `Model`, `get_inputs` and `get_init_inputs`."""
