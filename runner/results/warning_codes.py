"""The codes of warnings, by which `--deny` names them. docs/running.md says what each means."""

from runner.errors import BadInput, suggest

WARNING_CODES = (
    "all-overflow",
    "baseline-poor",
    "baseline-unusable",
    "empty",
    "few-samples",
    "golden-constant",
    "golden-fallback",
    "golden-is-op",
    "golden-nan",
    "golden-narrow",
    "golden-unused",
    "little-valid",
    "mutation-unstated",
    "no-autograd",
    "no-noise",
    "not-on-device",
    "package-skipped",
    "passed-recheck",
    "result-aliases-input",
    "same-file",
    "sequence-broken",
    "vacuous",
    "wide-allowance",
)
_DENIABLE = (*WARNING_CODES, "all", "xfail")


def denied_codes(text: str) -> list[str]:
    """The codes in one value of `--deny`. An unknown one is refused, since it would deny nothing."""
    codes = [code.strip() for code in text.split(",")]
    for code in codes:
        if code not in _DENIABLE:
            raise BadInput(f"no warning has the code '{code}'{suggest(code, _DENIABLE)}")
    return codes
