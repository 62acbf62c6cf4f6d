"""Joins the dumps that each rank has made into one dump of the case. Importing this does not import torch."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from runner.dumps.format import write_archive
from runner.results.types import Finding
from runner.spec.ranks import on_rank


def join_dumps(path: Path, parts: Mapping[int, Path], findings: Sequence[Finding]) -> None:
    """Joins `parts`, which are by rank, and names each result and output for its rank, as the inputs already are."""
    arrays: dict[str, Any] = {}
    joined: dict[str, Any] = {"inputs": {}, "results": {}, "outputs": [], "findings": findings}
    for rank, part in parts.items():
        with np.load(part) as archive:
            manifest = _renamed(json.loads(archive["manifest"].tobytes()), rank)
            arrays |= {_key(key, rank): archive[key] for key in archive.files if key != "manifest"}
        joined = manifest | joined
        joined["inputs"] |= manifest["inputs"]
        joined["results"] |= {on_rank(name, rank): entry for name, entry in manifest["results"].items()}
        joined["outputs"] += [entry | {"name": on_rank(entry["name"], rank)} for entry in manifest["outputs"]]
    write_archive(path, joined, arrays)


def _key(key: str, rank: int) -> str:
    return f"rank{rank}-{key}"


def _renamed(value: Any, rank: int) -> Any:
    """Returns a part of a manifest, with the key of each array in it made the rank's own."""
    if isinstance(value, list):
        return [_renamed(item, rank) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"key", "dtype", "shape", "sha256"}:
        return value | {"key": _key(value["key"], rank)}
    return {name: _renamed(item, rank) for name, item in value.items()}
