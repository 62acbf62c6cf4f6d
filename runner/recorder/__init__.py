"""Records the operator calls of a real run as cases. Only `options` and `session` can be imported without torch."""
