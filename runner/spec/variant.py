"""Describes the variants, which are the cases into which a plan turns a case."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from runner.errors import CaseStopped

UPSTREAM = "upstream"  # This stands for the upstream gradients among the names of the inputs.
SENTINEL = "sentinel"  # In a plan, this stands for the sentinel that a definition declares for an input.

_FILLS = {
    "zero": "zero",
    "constant": "constant",
    "low": "at the low end of its range",
    "high": "at the high end of its range",
    "ends": "at both ends of its range",
    "nan": "NaN",
    "inf": "inf",
    "-inf": "-inf",
    "both-infs": "inf and -inf",
}
_PLACES = {
    None: "",
    "start": ", at the start of each row",
    "end": ", at the end of each row",
    "rows": ", in whole rows",
}
NONFINITE_FILLS = ("nan", "inf", "-inf", "both-infs")


@dataclass(frozen=True)
class Change:
    """Says what is done to the draws of one input, or to its layout. The fields are the keys that a plan may write."""

    normal: tuple[float, float] | None = None  # This takes the place of each normal draw.
    uniform: tuple[float, float] | None = None  # This takes the place of each normal draw too.
    outliers: tuple[float, float] | None = None  # These are a share of the elements, and their factor.
    edges: float | None = None  # This is the factor of the first and the last elements along each axis.
    shift: float = 0  # It is in standard deviations.
    scale: float = 1
    fill: str | None = None
    share: float = 1  # This share of the elements is filled.
    at: str | None = None  # This says where that share lies, if not anywhere.
    bits: int | None = None  # The draws are rounded to this many significant bits.
    same: bool = False  # The draws are those of every other input with this change.
    # This takes the place of a share of the finished values; a plan may say `sentinel`.
    plant: float | str | None = None
    layout: str | None = None
    unread: bool = False  # If true, each element that the golden does not read is NaN.

    @staticmethod
    def of(table: dict[str, Any]) -> "Change":
        """Reads a change from a YAML mapping, and ignores its other keys."""
        known = {item.name: table[item.name] for item in fields(Change) if item.name in table}
        plain = {key: str(value) if isinstance(value, str) else value for key, value in known.items()}
        values: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in plain.items()
        }
        return Change(**values)

    @property
    def plants_nonfinite(self) -> bool:
        """Returns whether NaN or Inf stands among ordinary numbers."""
        return self.fill in NONFINITE_FILLS and (self.share < 1 or self.at is not None)

    @property
    def written(self) -> dict[str, Any]:
        changed = {
            item.name: getattr(self, item.name) for item in fields(self) if getattr(self, item.name) != item.default
        }
        return {key: list(value) if isinstance(value, tuple) else value for key, value in changed.items()}

    @property
    def words(self) -> str:
        """Returns the change in words, as they follow an input's name."""
        parts = [
            f"from {name}({pair[0]:g}, {pair[1]:g})" for name in ("normal", "uniform") if (pair := getattr(self, name))
        ]
        if self.outliers:
            parts.append(f"with {100 * self.outliers[0]:g}% of its draws {self.outliers[1]:g} times as large")
        if self.edges:
            parts.append(f"with its draws {self.edges:g} times as large at the edges of each axis")
        if self.shift:
            parts.append(f"with its draws shifted by {self.shift:g} times their spread")
        if self.scale != 1:
            parts.append(f"with its draws scaled by {self.scale:g}")
        if self.plant is not None:
            parts.append(f"with the sentinel {self.plant} in {self.share:.0%} of its elements")
        if self.fill and self.at == "one":
            parts.append(f"with one of its draws {_FILLS[self.fill]}")
        elif self.fill:
            whose = "its" if self.share == 1 else f"{self.share:.0%} of its"
            parts.append(f"with {whose} draws {_FILLS[self.fill]}{_PLACES[self.at]}")
        if self.bits:
            parts.append(f"with its draws rounded to {self.bits} bits")
        if self.same:
            parts.append("from the same draws")
        if self.layout:
            parts.append(f"in the layout {self.layout}")
        if self.unread:
            parts.append("with NaN wherever the golden does not read it")
        return ", ".join(parts)


@dataclass(frozen=True)
class Size:
    """Names a size: a name of the case, one item of it if it is a list, or else an input and one of its axes."""

    name: str
    index: int | None = None


@dataclass(frozen=True)
class Move:
    """Holds a new value for a size, and rounder ones in case the golden or the op does not take it."""

    size: Size
    to: tuple[int, ...]

    @staticmethod
    def of(table: dict[str, Any]) -> "Move":
        return Move(Size(str(table["size"]), table.get("index")), tuple(table["to"]))

    @property
    def written(self) -> dict[str, Any]:
        return {"size": self.size.name, "index": self.size.index, "to": list(self.to)}

    @property
    def words(self) -> str:
        which = self.size.name if self.size.index is None else f"size {self.size.index} of {self.size.name}"
        return f"{which} = {self.to[0]}"


@dataclass(frozen=True)
class Variant:
    """Says how a case differs from the one that it varies."""

    name: str  # It stands so in the case's id.
    changes: dict[str, Change] = field(default_factory=dict)  # The key is an input's name.
    salt: str = ""  # This makes the draws new ones.
    retries: int = 0  # It is tried this many more times with smaller draws, if the golden leaves its range.
    group: str = ""  # It comes from this entry of the plan.
    base: str = ""  # This is the id of the case that it varies.
    sizes: dict[str, Any] = field(default_factory=dict)  # These names have other values than the case gives them.
    moves: tuple[Move, ...] = ()  # They become `sizes` once the golden has shown what must move with them.
    # These are the old and the new value of each length and count that they changed.
    moved: tuple[tuple[int, int], ...] = ()
    # If the op is first called on other values, these say how that call's sizes differ.
    earlier: tuple[Move, ...] | None = None
    order: int = 0  # This ranks the variants of one case, the simplest first.

    @property
    def words(self) -> str:
        inputs: dict[str, list[str]] = {}
        for name, change in self.changes.items():
            inputs.setdefault(change.words, []).append("the upstream gradient" if name == UPSTREAM else name)
        parts = [f"{', '.join(names)} {words}" for words, names in inputs.items()]
        parts += [move.words for move in self.moves]
        if self.earlier is not None:
            other = " and ".join(move.words for move in self.earlier) or "other values"
            parts.append(f"after a call with {other}, at the same addresses")
        return "; ".join([*(f"{name} = {size}" for name, size in self.sizes.items()), *parts]) or "new draws"

    @property
    def changes_layout(self) -> bool:
        return any(change.layout for change in self.changes.values())

    @property
    def plants_nonfinite(self) -> bool:
        return any(change.plants_nonfinite for change in self.changes.values())

    @property
    def written(self) -> dict[str, Any]:
        """Returns the variant as a case writes it under the key `variant`."""
        inputs = {name: change.written for name, change in self.changes.items()}
        written: dict[str, Any] = {"name": self.name, "inputs": inputs} | ({"salt": self.salt} if self.salt else {})
        if self.moves:
            written["sizes"] = [move.written for move in self.moves]
        return written if self.earlier is None else written | {"earlier": [move.written for move in self.earlier]}

    def retried(self, left_out: str | None) -> "Variant | None":
        """Returns the next try after the variant was left out, with smaller draws or rounder sizes, or else None."""

        def rounder(moves: tuple[Move, ...]) -> tuple[Move, ...]:
            return tuple(replace(move, to=move.to[1:] or move.to) for move in moves)

        if left_out == "range" and self.retries:
            changes = {name: replace(change, scale=change.scale / 8) for name, change in self.changes.items()}
            return replace(self, changes=changes, retries=self.retries - 1)
        other = replace(self, moves=rounder(self.moves), earlier=self.earlier and rounder(self.earlier))
        return other if left_out in ("size", "refused", "range") and other != self else None


class LeftOut(CaseStopped):
    """A variant is no fair test of the op. `kind` is the record's `left_out`."""

    def __init__(self, message: str, kind: str) -> None:
        super().__init__(f"left out: {message}", "skip")
        self.kind = kind
