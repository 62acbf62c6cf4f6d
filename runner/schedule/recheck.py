"""Re-checks a failure on new data, to see whether its error's ratio to the baseline's was only an unlucky draw."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.bundled import bundled
from runner.engine.task import Task
from runner.judge.judge import ending
from runner.load.standards import DEFAULT, Catalogue
from runner.plans.expand import redrawn
from runner.results.types import CaseRecord, Finding
from runner.results.warning_codes import WarningCode, case_warning
from runner.schedule.executor import Executor
from runner.spec.case import Case, Template
from runner.spec.seeds import seed_for

_ENOUGH = 3  # After this many confirmed failures of a template, its others are not re-checked.
_ROUNDING = 1e-9  # A kernel with the baseline's very bits has a ratio of 1, give or take this much.

Ratio = tuple[str, str]  # A ratio is named by an output and a check of that output.


class Recheck:
    """Re-checks failures as `settings` asks, which is a plan's `certificate.recheck`.

    Each of its `checks` reads `figure <= factor * the baseline's`; the factor is the parameter of the check's name.
    """

    def __init__(self, settings: Mapping[str, Any], executor: Executor, deny: Collection[str]) -> None:
        self._settings, self._executor, self._deny = settings, executor, deny
        # This standard says what rounding explains.
        self.rounding = Catalogue().load(bundled("standards") / f"{DEFAULT}.yaml")
        self._confirmed: Counter[Template] = Counter()

    def applies(self, case: Case, record: CaseRecord) -> bool:
        """Says whether the case is a variant that failed by those checks and nothing else."""
        failed = _failed_checks(record)
        if not (case.variant and failed) or self._confirmed[case.template] >= _ENOUGH:
            return False
        return {check for _, check in failed} <= set(self._settings["checks"]) and failed <= _ratios(record).keys()

    def settle(self, case: Case, record: CaseRecord) -> None:
        """Runs the case on new data, and amends its record. The executor must be idle."""
        ratios: dict[Ratio, list[float]] = {key: [] for key in sorted(_failed_checks(record) or ())}
        failures, broken = 0, []
        for other in self._redraws(case):
            if other["status"] == "skip":
                continue
            failures += other["status"] != "pass"
            if other["status"] != "pass" and _failed_checks(other) is None:
                broken.append(f"{other['status']}: {other['message']}")
            for key, ratio in _ratios(other).items():
                ratios.get(key, []).append(ratio)
        cleared, said = self._conclusion(case, ratios, broken)
        draws = min(map(len, ratios.values()))
        message = f"re-checked on {draws:,} new draws, of which {failures:,} failed too: {said}"
        record["recheck"] = {"cleared": cleared, "draws": draws, "failures": failures, "message": message}
        if cleared:
            record["warnings"].append(case_warning(WarningCode.PASSED_RECHECK, f"{record['message']}; {message}"))
            end, _ = ending((), [Finding("pass")], record["warnings"], case.template.allow, self._deny)
            record["status"], record["message"] = end
        else:
            record["message"] += f"; {message}"
            self._confirmed[case.template] += 1

    def _redraws(self, case: Case) -> Iterator[CaseRecord]:
        once = replace(case, template=replace(case.template, repeat=1))
        cases = (redrawn(once, number) for number in range(self._settings["seeds"]))
        for record in self._executor.run([[Task(redraw, explained_by=self.rounding)] for redraw in cases]):
            if "dump" in record:  # The case's own dump is enough.
                Path(record["dump"]).unlink(missing_ok=True)
            yield record

    def _conclusion(self, case: Case, ratios: dict[Ratio, list[float]], broken: list[str]) -> tuple[bool, str]:
        settings = self._settings
        if broken:
            return False, f"{len(broken):,} in another way, such as {min(broken)}"
        if min(map(len, ratios.values())) < settings["least_seeds"]:
            return False, f"that is too few; {settings['least_seeds']:,} must be judged"
        seed = seed_for(0, case.id, "the re-check")
        lows = {key: _low_median(values, settings, seed) for key, values in ratios.items()}
        (output, check), low = max(lows.items(), key=lambda pair: pair[1])
        cleared = low <= settings["bound"] + _ROUNDING
        figure = f"the {settings['quantile']:.1%} quantile of the median ratio for {check} of {output} is {low:.4g}"
        return cleared, f"{figure}, {'within' if cleared else 'above'} the bound of {settings['bound']:g}"


def _failed_checks(record: CaseRecord) -> set[Ratio] | None:
    """Returns the failed checks, or None if the case also went wrong by a guard, a NaN or in any other way.

    A draw can be unlucky only within what rounding explains, so any greater error is such a way too.
    """
    if not record.get("within_rounding"):
        return None
    outputs = record.get("outputs") or []
    of_outputs = ending(outputs, (), ())[0].message
    if record["status"] != "fail" or record["message"] not in (of_outputs, f"{record.get('variant')}: {of_outputs}"):
        return None
    failed = set()
    for output in (output for output in outputs if output["status"] != "pass"):
        checks = {(output["name"], check["name"]) for check in output["checks"] if not check["passed"]}
        if not checks or any(name == "nonfinite" for _, name in checks):
            return None
        failed |= checks
    return failed


def _ratios(record: CaseRecord) -> dict[Ratio, float]:
    """Returns the result's figure over the baseline's, for each check that has a factor."""
    ratios = {}
    for output in record.get("outputs") or ():
        factors = {standard["name"]: standard["params"] or {} for standard in output.get("standards", ())}
        for check in output.get("checks", ()):
            factor = factors.get(check["standard"], {}).get(check["name"])
            if factor:
                value, baselines = check["value"], check["limit"] / factor
                ratio = value / baselines if baselines > 0 else math.inf
                ratios[output["name"], check["name"]] = 0.0 if value == 0 else math.inf if math.isnan(ratio) else ratio
    return ratios


def _low_median(ratios: list[float], settings: Mapping[str, Any], seed: int) -> float:
    """Returns the lower end of a bootstrap interval for the median. The ratios are sorted, as their order varies."""
    import numpy as np

    resamples = np.random.default_rng(seed).choice(sorted(ratios), (settings["resamples"], len(ratios)))
    return float(np.quantile(np.median(resamples, axis=1), settings["quantile"], method="lower"))
