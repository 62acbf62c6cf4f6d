"""One case to one record: inputs, the call on a device, guards, the golden and dumps."""
