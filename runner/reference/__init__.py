"""Works out what a case's op is given, and what it should give back. Nothing here calls the op.

1. `inputs` draws the tensors, and `outputs` names the results, mutated inputs and gradients.
2. `golden` evaluates the reference, by `batch` slices if it is large, and `expected` says what each output should be.
3. `noise` says how far a sound kernel may be from that, and `conditioning` how far a change in the inputs moves it.
4. `actual` puts what the op gave in the same form.
"""
