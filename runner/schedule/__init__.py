"""Runs many cases, with supervised workers, shards, resuming and clusters. Only the workers import torch."""
