"""Holds the names that a case with `ranks` has in its expressions, and those that a rank's tensors have in records."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from runner.errors import BadInput

T = TypeVar("T")

RANK, WORLD_SIZE, GROUP_NAME = "rank", "world_size", "group_name"
MOST_RANKS = 64


def as_rank_count(value: Any) -> int:
    if type(value) is not int or not 1 <= value <= MOST_RANKS:
        raise BadInput(f"`ranks` must be a whole number from 1 to {MOST_RANKS}, not {str(value)[:40]}")
    return value


def on_rank(name: str, rank: int) -> str:
    """Returns the name of one rank's tensor.

    As with an item of a list, what stands before the bracket is the case's name.
    """
    return f"{name}[rank {rank}]"


def rank_in(name: str) -> int | None:
    """Returns the rank that `on_rank` has put into a name, if any."""
    found = re.search(r"\[rank (\d+)\]$", name)
    return int(found[1]) if found else None


def of_rank(named: Mapping[str, T], rank: int) -> dict[str, T]:
    """Returns the entries that belong to this rank or to no rank, under the names that the case has for them."""
    own = {name.removesuffix(on_rank("", rank)): value for name, value in named.items()}
    return {name: value for name, value in own.items() if rank_in(name) is None}


def ranks_in_words(ranks: list[int]) -> str:
    """Returns text such as `rank 0, rank 2 and rank 3`, in which a search finds each rank."""
    *first, last = (f"rank {rank}" for rank in ranks)
    return f"{', '.join(first)} and {last}" if first else last
