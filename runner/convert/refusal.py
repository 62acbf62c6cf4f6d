"""These types say why a row does not become a case."""

import enum


class Kind(enum.Enum):
    """Refusals are counted by these kinds."""

    FAULTY = "faulty row"
    NO_OP = "no op"
    NO_GOLDEN = "no golden"
    UNSUPPORTED = "not supported"
    INVALID = "not a valid case"


class Unconvertible(ValueError):
    """A row cannot become a case, for the reason given."""

    def __init__(self, reason: str, kind: Kind = Kind.FAULTY) -> None:
        super().__init__(reason)
        self.kind = kind
