"""Judges dumped outputs again, under today's standards. Needs neither a device nor torch."""

import os
from collections.abc import Sequence

from runner.engine.dump import Dump
from runner.engine.dumps import choices_for, stored_case
from runner.engine.record import Record, Stop, record_of
from runner.engine.rulings import Exhibit, rule, settle
from runner.judge.verdict import Listing
from runner.report.results import VERSION
from runner.spec.case import Case
from runner.spec.catalogue import Catalogue
from runner.spec.load import load
from runner.spec.template import Choices


class Retrial:
    def __init__(self, folders: Sequence[str], given: Choices, listing: Listing) -> None:
        self.folders, self.given, self.listing = folders, given, listing
        self.notes: list[str] = []
        self._files: dict[tuple[str, Choices], dict[str, Case]] = {}
        self._standards: Record = {}

    def judge(self, dump: Dump) -> Record:
        """Guards and assertions stand as they were found."""
        subjects = dump.subjects()
        if not subjects:
            return dump.record
        case = self._todays_case(dump) or stored_case(dump, self.folders, self.given, self.notes)
        self._standards |= {one.digest: {"name": one.name, **one.definition} for one in case.template.all_standards}
        warnings: list[tuple[str, str]] = []
        outputs = []
        for name, subject in subjects.items():
            inexact = isinstance(subject, Stop) or subject.dtype.inexact or subject.judge_as.inexact
            standards = case.template.standards_of(name.partition("[")[0], inexact)
            outputs.append(rule(Exhibit(name, standards, subject), self.listing, warnings))
        status, message = settle(outputs, map(tuple, dump.manifest["findings"]))
        said = [{"code": code, "message": text} for code, text in warnings]
        today = record_of(case, dump.manifest["environment"], status, message, outputs=outputs, warnings=said)
        return dump.record | today | {"file": dump.key[0], "dump": str(dump.path)}

    def header(self, dumps: Sequence[Dump]) -> Record:
        environment = dumps[0].manifest["environment"] | {"seed": dumps[0].manifest["seed"]}
        return {
            "type": "run",
            "version": VERSION,
            "environment": environment,
            "planned": len(dumps),
            "standards": self._standards,
        }

    def _todays_case(self, dump: Dump) -> Case | None:
        """From its file, if that is still here: a tolerance may have been edited in the case itself."""
        (file, case_id), choices = dump.key, choices_for(dump, self.given)
        if (file, choices) not in self._files and os.path.isfile(file):
            self._files[file, choices] = {
                case.id: case for case in load([file], Catalogue(self.folders), choices).cases
            }
        return self._files.get((file, choices), {}).get(case_id)
