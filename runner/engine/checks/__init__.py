"""What a case asks of its op beside the values of its outputs, and reasons to trust those less."""
