"""Works out how far rounding may move each element of a golden, by carrying a variance beside each of its values.

The variance of an element is the expected square of its rounding error in a sound kernel. Its root is the element's
deviation, or noise. docs/derived.md gives the method, which has two halves.

The first gives each element a rough noise. `tracer` watches the golden's aten calls, `rules` says which rule each call
has, and `arithmetic` says how a sound kernel may round. Read `arithmetic` and `call` before any rule.

The second examines the shape of a kernel's error. `step_recorder` lists the golden's steps in a `record`, `adjoint`
finds how much each step's rounding counts, `budget` sets the error beside that, and `search` and `blame` look for a
mistaken step.
"""
