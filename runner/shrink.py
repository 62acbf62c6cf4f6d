"""This module makes a failing case's sizes smaller for as long as it fails in the same way."""

import copy
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.errors import InvalidFiles
from runner.load.export import standalone, with_standards
from runner.load.options import LoadOptions
from runner.load.outputs import output_tables
from runner.load.standards import Catalogue
from runner.load.suite import cases_of
from runner.load.yaml_io import Keys, parse_documents, write_document
from runner.results.types import CaseRecord
from runner.spec.case import Case
from runner.spec.dataflow import names_behind_shapes

Data = dict[str, Any]


def symptom(record: CaseRecord) -> tuple[object, ...]:
    """Returns what must stay the same, so that shrinking does not slide into another failure, such as a wrong shape."""
    if record["status"] != "fail":
        return record["status"], record.get("signal"), record.get("phase"), _without_numbers(record["message"])
    failed = [output for output in record["outputs"] if output["status"] == "fail"][:1]
    broken = sorted(guard for guard, state in record.get("guards", {}).items() if state == "broken")
    if failed:
        return "fail", failed[0]["name"], bool(failed[0]["checks"]) or _without_numbers(failed[0]["message"]), broken
    return "fail", broken or _without_numbers(record["message"])


def _without_numbers(message: str) -> str:
    return re.sub(r"\([^()]*:\d+\)|[\d.]+", "", message)[:80]


class Shrinker:
    """A shrinker looks for the smallest sizes at which a case still fails.

    `run` gives a case's record. Each try is run from the very text that would be written to `path`.
    """

    def __init__(
        self, case: Case, path: Path, choices: LoadOptions, run: Callable[[Case], CaseRecord], most_tries: int
    ) -> None:
        self.path, self.run, self.most_tries = path, run, most_tries
        self.choices = replace(choices, standard=(), required=(), goldens=(), plan=None)
        self.catalogue = Catalogue()
        self.names = names_behind_shapes(case.template)
        self.data = self._portable(case)
        self.tries = 0
        self._tried: set[str] = set()
        self.record = self.run(self._load(write_document(self.data)))
        self.symptom = symptom(self.record)

    def shrink(self) -> None:
        while True:
            before = self.data
            for keys, _ in _sizes(self.data, self.names):
                self._drop_items(keys)
            for value in sorted({value for _, value in self._numbers()}, reverse=True):
                # Equal sizes may have to agree, so they are first lowered together.
                self._lower([keys for keys, other in self._numbers() if other == value])
            for keys, _ in self._numbers():
                self._lower([keys])
            if self.data is before:
                return

    def _numbers(self) -> list[tuple[Keys, int]]:
        return [found for keys, value in _sizes(self.data, self.names) for found in _whole_numbers(keys, value)]

    def _lower(self, places: list[Keys]) -> None:
        """Lowers the number at these places.

        A fault may show only at some sizes, so small sizes around the powers of two are tried first, and bisection
        follows.
        """
        if not places:
            return
        size, good = _at(self.data, places[0]), 0
        near_powers = {2**power + step for power in range(size.bit_length()) for step in (-1, 0, 1)}
        same_tail = {size % 2**power for power in range(size.bit_length())}
        for trial in sorted(trial for trial in near_powers | same_tail if 0 < trial < size):
            if self._try(dict.fromkeys(places, trial)):
                size = trial
                break
            good = trial
        while size - good > 1:
            middle = (size + good) // 2
            size, good = (middle, good) if self._try(dict.fromkeys(places, middle)) else (size, middle)

    def _drop_items(self, keys: Keys) -> None:
        """Tries to drop each item of a named list, such as the lengths of sequences."""
        items = _at(self.data, keys)
        for index in reversed(range(len(items))) if isinstance(items, list) and keys[0] in ("matrix", "let") else ():
            items = _at(self.data, keys)
            if len(items) > 1:
                self._try({keys: items[:index] + items[index + 1 :]})

    def _try(self, changes: dict[Keys, Any]) -> bool:
        data = copy.deepcopy(self.data)
        for keys, value in changes.items():
            _at(data, keys[:-1])[keys[-1]] = value
        text = write_document(data)
        if text in self._tried or self.tries >= self.most_tries:
            return False
        self._tried.add(text)
        try:
            case = self._load(text)
        except InvalidFiles:
            return False
        self.tries += 1
        record = self.run(case)
        if symptom(record) != self.symptom:
            return False
        self.data, self.record = data, record
        return True

    def _load(self, text: str) -> Case:
        self.catalogue.problems.clear()
        documents = parse_documents(text, self.path.absolute(), str(self.path), self.catalogue.problems)
        return cases_of(documents, self.catalogue, self.choices)[0]

    def _portable(self, case: Case) -> Data:
        """Returns the case's document with its standards written out, but for those that it finds by name at `path`."""
        template, folder = case.template, self.path.absolute().parent
        names = self.catalogue.names(folder)
        found = [
            self.catalogue.load(names[standard.name][0])
            for standard in template.all_standards
            if standard.name in names
        ]
        data = with_standards(
            case, standalone(case), {standard.digest: standard.name for standard in found if standard}
        )
        data |= {"where": template.data["where"]} if "where" in template.data else {}
        data = {key: value for key, value in data.items() if key not in ("xfail", "skip", "sequence")}
        # This makes a copy that shares nothing.
        data = parse_documents(write_document(data), self.path, "", [])[0].data
        if "compile" in data:
            data["compile"].pop("graphs", None)
        for spec in template.inputs:
            if spec.file:
                name = f":{spec.tensor}" if spec.tensor else ""
                data["inputs"][spec.name]["file"] = os.path.relpath(spec.file, folder) + name
        return dict(data)


def _sizes(data: Data, names: set[str]) -> Iterator[tuple[Keys, Any]]:
    for name in [name for name in data.get("matrix", {}) if name in names]:
        yield ("matrix", name, 0), data["matrix"][name][0]
    for name in [name for name in data.get("let", {}) if name in names]:
        yield ("let", name), data["let"][name]
    for name, spec in data.get("inputs", {}).items():
        if isinstance(spec, list):
            yield ("inputs", name), spec
        elif isinstance(spec, dict) and "shape" in spec and "file" not in spec:
            yield ("inputs", name, "shape"), spec["shape"]
    for name, table in output_tables(data).items():
        if "shape" in table:
            yield ("outputs", name, "shape"), table["shape"]


def _whole_numbers(keys: Keys, value: object) -> Iterator[tuple[Keys, int]]:
    if type(value) is int and value > 1:
        yield keys, value
    for index, item in enumerate(value) if isinstance(value, list) else ():
        yield from _whole_numbers((*keys, index), item)


def _at(data: Any, keys: Keys) -> Any:
    for key in keys:
        data = data[key]
    return data
