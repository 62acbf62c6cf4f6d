"""These are the codes of warnings, some of which make a pass an error. docs/running.md says what each means."""

from collections.abc import Collection, Iterable

from runner.errors import BadInput, suggest
from runner.results.types import CaseWarning
from runner.text import TextEnum, listed


class WarningCode(TextEnum):
    """A code names a kind of warning, in a record and for `allow` and `--deny`."""

    ALL_OVERFLOW = "all-overflow"
    BASELINE_POOR = "baseline-poor"
    BASELINE_UNUSABLE = "baseline-unusable"
    EMPTY = "empty"
    FEW_SAMPLES = "few-samples"
    GOLDEN_CONSTANT = "golden-constant"
    GOLDEN_FALLBACK = "golden-fallback"
    GOLDEN_IS_OP = "golden-is-op"
    GOLDEN_NAN = "golden-nan"
    GOLDEN_NARROW = "golden-narrow"
    GOLDEN_UNUSED = "golden-unused"
    LITTLE_VALID = "little-valid"
    MUTATION_UNSTATED = "mutation-unstated"
    NO_AUTOGRAD = "no-autograd"
    NO_CHANGE = "no-change"
    NO_NOISE = "no-noise"
    NOT_ON_DEVICE = "not-on-device"
    PACKAGE_SKIPPED = "package-skipped"
    PASSED_RECHECK = "passed-recheck"
    RESULT_ALIASES_INPUT = "result-aliases-input"
    SAME_FILE = "same-file"
    SEQUENCE_BROKEN = "sequence-broken"
    STOCK_ONLY = "stock-only"
    VACUOUS = "vacuous"
    WIDE_ALLOWANCE = "wide-allowance"


_OTHER_DATA = "draw the inputs from a range in which the results are ordinary numbers"

# With one of these, a plainly wrong kernel would have passed too. Each has the way to mend the case.
UNCHECKED: dict[str, str] = {
    WarningCode.ALL_OVERFLOW: _OTHER_DATA,
    WarningCode.BASELINE_POOR: "give a sound baseline, or use a standard that needs none",
    WarningCode.EMPTY: "give the files that the harness wrote",
    WarningCode.FEW_SAMPLES: "make the inputs larger",
    WarningCode.GOLDEN_IS_OP: "write a golden that does not call the code under test",
    WarningCode.GOLDEN_NAN: _OTHER_DATA,
    WarningCode.GOLDEN_UNUSED: "name it under `outputs` or `mutates`, or take it out of the golden",
    WarningCode.MUTATION_UNSTATED: "give its new contents under `mutates`, or mark that output `ignore`",
    WarningCode.NO_CHANGE: "choose data that the op changes by more than the tolerance",
    WarningCode.NOT_ON_DEVICE: "run with `--device cpu`, or make the op use the device",
    WarningCode.PACKAGE_SKIPPED: "mend that package, or take it off the search path",
    WarningCode.SAME_FILE: "give the kernel's result and an independent golden",
    WarningCode.VACUOUS: "choose data whose results stand well above the tolerance, or a tighter standard",
    WarningCode.WIDE_ALLOWANCE: (
        "write the golden in a stable form, choose data of a smaller range, or use a tighter standard"
    ),
}


def case_warning(code: WarningCode, message: str, advisory: bool = False) -> CaseWarning:
    """Returns a warning as a record holds it."""
    warning: CaseWarning = {"code": code.value, "message": message}
    if advisory:
        warning["advisory"] = True
    return warning


def refusal(warnings: Iterable[CaseWarning], allow: Collection[str] = ()) -> str:
    """Says why a pass with these warnings is an error, or returns an empty text if it is not."""
    grave = [
        warning
        for warning in warnings
        if warning["code"] in UNCHECKED and warning["code"] not in allow and not warning.get("advisory")
    ]
    if not grave:
        return ""
    codes = list(dict.fromkeys(warning["code"] for warning in grave))
    reasons = listed(f"{warning['message']} [{warning['code']}]" for warning in grave)
    advice = listed(f"to mend this, {UNCHECKED[code]}" for code in codes)
    allowing = f"if it is meant, name {' and '.join(codes)} under `allow`"
    return listed([f"the result passed, but a wrong kernel could have passed too: {reasons}", advice, allowing])


def denied_codes(text: str) -> list[str]:
    """Returns the codes in one value of `--deny`."""
    return _codes(text, (*WarningCode, "all", "xfail", "skip", "left-out"), "no warning has the code")


def allowed_codes(text: str) -> list[str]:
    """Returns the codes in one value of `--allow`."""
    return _codes(text, UNCHECKED, "no pass is refused with the code")


def _codes(text: str, known: Collection[str], complaint: str) -> list[str]:
    """Splits a list of codes. An unknown code is refused, since it would do nothing."""
    codes = [code.strip() for code in text.split(",")]
    for code in codes:
        if code not in known:
            raise BadInput(f"{complaint} '{code}'{suggest(code, known)}")
    return codes
