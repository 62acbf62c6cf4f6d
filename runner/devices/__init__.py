"""The CPU, CUDA and Ascend behind one interface, with the guards on their memory."""
