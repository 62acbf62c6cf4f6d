"""Puts the CPU, CUDA and Ascend behind one interface, and guards their memory."""
