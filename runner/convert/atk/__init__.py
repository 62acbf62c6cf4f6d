"""This package reads ATK's case files."""
