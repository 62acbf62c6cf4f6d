"""Operators with sound and faulty kernels. The labels are model-labelled: each follows from how its kernel is built."""
