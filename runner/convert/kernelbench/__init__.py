"""This package reads KernelBench's tasks, each a Python file with `Model`, `get_inputs` and `get_init_inputs`."""
