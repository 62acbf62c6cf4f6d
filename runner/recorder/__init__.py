"""Records the calls of a real run, to write them as cases or to judge them.

Only `options`, `session` and `findings` can be imported without torch.
"""
