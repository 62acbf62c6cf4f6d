"""These are the codes of warnings, some of which make a pass an error. docs/running.md says what each means."""

from collections.abc import Collection, Iterable

from runner.errors import BadInput, suggest
from runner.results.types import CaseWarning
from runner.text import listed

_OTHER_DATA = "draw the inputs from a range in which the results are ordinary numbers"

# With one of these, a plainly wrong kernel would have passed too. Each has the way to mend the case.
UNCHECKED = {
    "all-overflow": _OTHER_DATA,
    "baseline-poor": "give a sound baseline, or use a standard that needs none",
    "empty": "give the files that the harness wrote",
    "few-samples": "make the inputs larger",
    "golden-is-op": "write a golden that does not call the code under test",
    "golden-nan": _OTHER_DATA,
    "golden-unused": "name it under `outputs` or `mutates`, or take it out of the golden",
    "mutation-unstated": "give its new contents under `mutates`, or mark that output `ignore`",
    "no-change": "choose data that the op changes by more than the tolerance",
    "not-on-device": "run with `--device cpu`, or make the op use the device",
    "package-skipped": "mend that package, or take it off the search path",
    "same-file": "give the kernel's result and an independent golden",
    "vacuous": "choose data whose results stand well above the tolerance, or a tighter standard",
    "wide-allowance": "write the golden in a stable form, choose data of a smaller range, or use a tighter standard",
}
WARNING_CODES = (
    *UNCHECKED,
    *("baseline-unusable", "golden-constant", "golden-fallback", "golden-narrow", "little-valid"),
    *("no-autograd", "no-noise", "passed-recheck", "result-aliases-input", "sequence-broken", "stock-only"),
)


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
    return _codes(text, (*WARNING_CODES, "all", "xfail", "skip", "left-out"), "no warning has the code")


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
