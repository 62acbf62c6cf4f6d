"""What an audit finds. Importing this does not import torch."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class KernelScore:
    """How the standards judged one kernel of the corpus on one case."""

    part: str  # TUNING or HELD_OUT
    operator: str
    case_id: str
    dtype: str
    kernel: str
    role: str  # sound or faulty; or a fault that is left out, being `identical` to a sound result or `within` them
    statuses: dict[str, str]  # by standard
    kind: str = ""  # the diagnosis that it should get, if its output is large enough to show one
    true_kinds: tuple[str, ...] = ()
    named: tuple[str, ...] | None = None  # the diagnoses under the first standard, if that failed it

    @property
    def misnamed(self) -> bool:
        return not set(self.named or ()) <= {*self.true_kinds, "step"}


@dataclass
class CaseAudit:
    """The faults that were planted in one of the user's cases."""

    caught: int = 0
    missed: list[tuple[str, str, str]] = field(default_factory=list)  # the output, its standard and the fault
    unaudited: list[str] = field(default_factory=list)  # why some or all of the outputs were not audited
    refused: list[str] = field(default_factory=list)  # why a run would end in an error, even on a right result
    mutants: dict[str, bool] = field(default_factory=dict)  # of its golden, each with whether the case exposes it
    no_values: str = ""  # why there is nothing to plant a fault in
