"""One case to one record. `pipeline` is the file to read first, and `engine` runs it for task after task.

1. `inputs` draws the tensors.
2. `execute` calls the `operator`, under `torch_compile` if the case asks.
3. `outputs` names its results, mutated inputs and gradients.
4. `golden` evaluates the reference, and `expected` says what each output should be.
5. `actual` and `comparisons` set the two side by side, with a `baseline` and the `conditioning` on demand.
"""
