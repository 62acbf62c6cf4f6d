"""Every format's reader gives these types: the rows of a file, each ready to be drafted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from runner.convert.choices import Choices
from runner.convert.draft import Draft


@dataclass(frozen=True)
class Entry:
    """An entry is a row of a table, or an item of a JSON file."""

    number: int  # This is the number of its line, or of the item counted from 1.
    name: str | int | None
    fill: Callable[[Draft, Choices], None]  # It may raise Unconvertible.


@dataclass(frozen=True)
class Source:
    """A source is a file of cases, or one sheet of it."""

    path: Path
    entries: list[Entry]
    unit: str = "line"
    sheet: str = ""

    @property
    def title(self) -> str:
        return f"{self.path}[{self.sheet}]" if self.sheet else str(self.path)

    def place(self, number: int) -> str:
        return f"{self.title}:{number}" if self.unit == "line" else f"{self.title}: {self.unit} {number}"

    def listed(self, numbers: Iterable[int]) -> str:
        """Puts the numbers of some rows into words, such as `lines 2-9, 12`."""
        runs: list[list[int]] = []
        for number in sorted(numbers):
            if runs and number <= runs[-1][-1] + 1:
                runs[-1].append(number)
            else:
                runs.append([number])
        words = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
        return f"{self.unit}{'s' if runs[1:] or runs[0][1:] else ''} {', '.join(words)}"
