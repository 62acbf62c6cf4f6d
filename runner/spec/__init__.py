"""Holds cases and standards as typed, frozen values. Nothing here imports torch."""
