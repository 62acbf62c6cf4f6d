"""Results to text: the only code that prints or writes them. Never imports torch."""
