"""The corpus holds operators with sound and faulty kernels.

They are model-labelled: each label follows from how its kernel is built.
"""
