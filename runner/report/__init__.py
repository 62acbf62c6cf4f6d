"""This package turns results into text, and is the only code that prints or writes them. It never imports torch."""
