"""Calls operators with no torch binding: aclnn operators, C functions and programs. Read `operator.py` first."""
