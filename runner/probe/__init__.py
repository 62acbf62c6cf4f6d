"""Measures a device's arithmetic, with crafted inputs to torch's plain functions, and writes it as a chip's file."""
