"""Works out how far rounding may move each element of a golden, by carrying a variance beside each of its values.

`tracer` watches the golden's aten calls, `rules` says which rule each call has, and `arithmetic` says how a sound
kernel may round. docs/derived.md gives the method.
"""
