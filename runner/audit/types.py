"""These types hold what an audit finds. Importing them does not import torch."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class KernelScore:
    """This says how the standards judged one kernel of the corpus on one case."""

    part: str  # This is TUNING or HELD_OUT.
    operator: str
    case_id: str
    dtype: str
    kernel: str
    # The role is `sound` or `faulty`. A fault is left out if it is `identical` to a sound result or `within` their
    # reach.
    role: str
    statuses: dict[str, str]  # The keys are the standards' names.
    kind: str = ""  # This is the diagnosis that it should get, if its output is large enough to show one.
    true_kinds: tuple[str, ...] = ()
    named: tuple[str, ...] | None = None  # These are the diagnoses under the first standard, if that failed it.

    @property
    def misnamed(self) -> bool:
        return not set(self.named or ()) <= {*self.true_kinds, "step"}


@dataclass
class CaseAudit:
    """This says what became of the faults that were planted in one of the user's cases."""

    caught: int = 0
    # Each holds an output, its standard and the fault.
    missed: list[tuple[str, str, str]] = field(default_factory=list)
    unaudited: list[str] = field(default_factory=list)  # These say why some or all of the outputs were not audited.
    # These say why a run would end in an error, even on a right result.
    refused: list[str] = field(default_factory=list)
    # This says of each mutant of the golden whether the case exposes it.
    mutants: dict[str, bool] = field(default_factory=dict)
    no_values: str = ""  # This says why there is nothing to plant a fault in.
