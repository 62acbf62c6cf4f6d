"""Why a row does not become a case."""

import enum


class Kind(enum.Enum):
    """The kinds by which refusals are counted."""

    FAULTY = "faulty row"
    NO_OP = "no op"
    NO_GOLDEN = "no golden"
    UNSUPPORTED = "not supported"
    INVALID = "not a valid case"


class Unconvertible(ValueError):
    """Why a row cannot become a case."""

    def __init__(self, reason: str, kind: Kind = Kind.FAULTY) -> None:
        super().__init__(reason)
        self.kind = kind
