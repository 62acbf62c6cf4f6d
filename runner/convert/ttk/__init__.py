"""This package reads TTK's tables of cases."""
