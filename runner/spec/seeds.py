"""The seed of each random choice in a case."""

import hashlib


def seed_for(seed: int, data_id: str, name: str) -> int:
    """All randomness starts here, so that order, filters, workers and devices cannot change it."""
    return int.from_bytes(hashlib.sha256(repr((seed, data_id, name)).encode()).digest()[:16], "big")
