"""Checks what a case asks of its op beyond the values of its outputs, and finds reasons to trust those less."""
