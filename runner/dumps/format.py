"""Stores a case with all its tensors in one .npz file, as plain arrays and a JSON manifest, never as a pickle.

Importing this does not import torch.
"""

import contextlib
import hashlib
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from runner.dtypes import dtype_named
from runner.errors import BadInput, CaseStopped, describe
from runner.judge.allowance import wide_allowance
from runner.load.export import standalone, with_standards
from runner.load.yaml_io import write_document
from runner.measure.comparison import Comparison, OutputComparison
from runner.measure.evidence import SUPPOSING, Baseline, Evidence, NoNoise, NotJudged, UnusableBaseline
from runner.results.types import ArithmeticKind, CaseRecord
from runner.spec.case import Case
from runner.storage import file_name, to_json, write_atomically, writing
from runner.tensors.array import Array, View
from runner.tensors.host_tensor import HostTensor, InputValues, each

FORMAT, VERSION, SUFFIX = "runner dump", 1, ".npz"


def dump_path(folder: Path, case: Case) -> Path:
    return folder / (file_name(f"{Path(case.template.file).stem}-{case.id}", case.key) + SUFFIX)


def write_dump(
    path: Path,
    case: Case,
    about: Mapping[str, Any],
    inputs: InputValues,
    results: Mapping[str, Array | None],
    comparisons: Sequence[OutputComparison],
) -> None:
    """Stores a case. Its baseline, conditioning and noise are computed now, for whatever standard comes later."""
    arrays: dict[str, Any] = {}
    stored: dict[int, tuple[Array, dict[str, Any]]] = {}

    def put(array: Array | None) -> dict[str, Any] | None:
        if array is not None and id(array) not in stored:
            key, codes = f"array{len(arrays)}", np.ascontiguousarray(array.dense())
            arrays[key] = codes.reshape(-1).view(np.uint8)
            stored[id(array)] = (
                array,
                {"key": key, "dtype": array.dtype.name, "shape": array.shape, "sha256": _hash(arrays[key])},
            )
        return None if array is None else stored[id(array)][1]

    def input_entry(item: HostTensor) -> dict[str, Any]:
        layout = item.view and {"strides": item.view.strides, "offset": item.view.offset}
        return {"values": put(item.values), "layout": layout, "as": item.form, "format": item.format}

    def noise_entry(comparison: Comparison) -> dict[str, Any]:
        evidence = comparison.evidence

        def under(kind: str) -> dict[str, Any]:
            return {
                "whole": put(evidence.noise(kind)),
                "shared": put(evidence.shared_noise(kind)),
                "undefined": put(evidence.undefined(kind)),
                "confirmed_noise": put(evidence.known.get(f"confirmed_noise {kind}")),
                "directions": evidence.directions(kind),
                "harm": evidence.harm(kind),
                "excess": evidence.excess(kind),
                "blame": evidence.known.get(f"blame {kind}"),
                "cause": evidence.noisiest_step(kind) if wide_allowance(comparison, kind) else None,
            }

        supposed = [
            key.removeprefix("noise ") for key in evidence.known if key.startswith("noise ") and SUPPOSING in key
        ]
        try:
            return {
                "under": {kind: under(kind) for kind in evidence.arithmetics},
                "supposed": {kind: under(kind) for kind in supposed},
                "names_steps": evidence.names_steps,
                "no_rule": evidence.no_rule(),
                **{name: evidence.known.get(name) for name in ("suppositions", "known_limits")},
            }
        except NoNoise as reason:
            return {"unknown": str(reason)}

    def output_entry(output: OutputComparison) -> dict[str, Any]:
        comparison = output.comparison
        entry = {"name": output.name}
        if isinstance(comparison, CaseStopped):
            return entry | {"status": comparison.status, "message": str(comparison)}
        evidence = comparison.evidence
        try:
            found = evidence.baseline()
            baseline: Any = found and {"values": put(found.values), "eps": found.eps, "same_kernel": found.same_kernel}
        except UnusableBaseline as flaw:
            baseline = {"unusable": str(flaw)}
        return entry | {
            **{name: put(getattr(comparison, name)) for name in ("actual", "golden", "valid")},
            **{name: getattr(comparison, name).name for name in ("dtype", "judge_as")},
            "k": comparison.k,
            "fan_in": evidence.fan_in(),
            "drift": evidence.drift(),
            "sensitivity": put(evidence.sensitivity()),
            "baseline": baseline,
            "noise": noise_entry(comparison),
            "unwritten": evidence.known.get("unwritten"),
            "ties": put(evidence.known.get("ties")),
            "is_meant": evidence.is_meant() if comparison.golden.size else None,
        }

    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "case": write_document(standalone(case)),
        "case_with_standards": write_document(with_standards(case, standalone(case), {})),
        **about,
        "inputs": {name: each(item, input_entry) for name, item in inputs.items()},
        "results": {name: put(array) for name, array in results.items()},
        "outputs": [output_entry(output) for output in comparisons],
    }
    write_archive(path, manifest, arrays)


def write_archive(path: Path, manifest: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    with writing(path), write_atomically(path) as stream:
        np.savez(stream, manifest=np.frombuffer(to_json(manifest).encode(), np.uint8), **arrays)


def _hash(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()


class Dump:
    """Reads a dump on disk, and its arrays on demand. Any damage raises BadInput, which names the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            self.manifest: dict[str, Any] = json.loads(self._bytes("manifest").tobytes())
            if self.manifest["format"] != FORMAT:
                raise KeyError("format")
            if self.manifest["version"] > VERSION:
                raise BadInput(f"{path}: format version {self.manifest['version']} is unknown here; upgrade runner")
            self.record: CaseRecord = self.manifest["record"]
            self.key: tuple[str, str] = self.record["file"], self.record["id"]

    def verify(self) -> None:
        with self._reading(), zipfile.ZipFile(self.path) as archive:
            if member := archive.testzip():
                raise ValueError(f"the checksum of {member} is wrong")

    def inputs(self) -> InputValues:
        def host_tensor(entry: dict[str, Any]) -> HostTensor:
            plain = HostTensor(self.array(entry["values"]), None, entry["as"], entry["format"])
            layout = entry["layout"]
            view = layout and View(plain.carrier_shape, tuple(layout["strides"]), layout["offset"])
            if view and (len(view.strides) != len(view.shape) or min(*view.strides, view.offset, 0) < 0):
                raise ValueError("a layout does not fit its tensor")
            return HostTensor(plain.values, view, plain.form, plain.format)

        with self._reading():
            return {name: each(entry, host_tensor) for name, entry in self.manifest["inputs"].items()}

    def results(self) -> dict[str, Array | None]:
        with self._reading():
            return {name: entry and self.array(entry) for name, entry in self.manifest["results"].items()}

    def comparisons(self) -> dict[str, Comparison | CaseStopped]:
        with self._reading():
            return {entry["name"]: self._comparison(entry) for entry in self.manifest["outputs"]}

    def _comparison(self, entry: dict[str, Any]) -> Comparison | CaseStopped:
        if "actual" not in entry:
            return CaseStopped(entry["message"], entry["status"])
        actual, golden, valid = (entry[name] and self.array(entry[name]) for name in ("actual", "golden", "valid"))
        dtype, judge_as = dtype_named(entry["dtype"]), dtype_named(entry["judge_as"])
        return Comparison(actual, golden, dtype, judge_as, entry["k"], valid, StoredEvidence(self, entry))

    def _bytes(self, key: str) -> np.ndarray:
        with zipfile.ZipFile(self.path) as archive, archive.open(f"{key}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def array(self, entry: dict[str, Any]) -> Array:
        with self._reading():
            data, dtype = self._bytes(entry["key"]), dtype_named(entry["dtype"])
            if _hash(data) != entry["sha256"]:
                raise ValueError(f"the digest of {entry['key']} is wrong")
            return Array(data.view(dtype.carrier).reshape(entry["shape"]), dtype)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, BadInput) and str(error).startswith(str(self.path)):
                raise
            raise BadInput(f"{self.path}: this dump is damaged, or is not a dump: {describe(error, 200)}") from None


class StoredEvidence(Evidence):
    """Gives an output's evidence as a dump holds it. `stale` says why its noise and baseline no longer hold, if so."""

    def __init__(self, dump: Dump, entry: dict[str, Any]) -> None:
        super().__init__()
        self._dump, self.entry, self.stale = dump, entry, ""
        self._noise = entry.get("noise") or {}
        stored = (ArithmeticKind.WIDE,) if "unknown" in self._noise else self._noise.get("under", ())
        self.arithmetics = tuple(kind for kind in ArithmeticKind if kind in stored)
        # The first dumps with noise hold their suppositions in this form.
        for name, whole in self._noise.get("switches", {}).items():
            supposed = {kind + SUPPOSING + name: {"whole": whole} for kind in self.arithmetics}
            self._noise = self._noise | {"suppositions": [name], "supposed": supposed}
        self.names_steps = self._noise.get("names_steps", False)

    def find(self, question: str, *arithmetic: str) -> Any:
        noise, entry, read = self._noise, self.entry, self._dump.array
        if self.stale and question in ("baseline", "noise", "drift"):
            raise NotJudged(self.stale)
        if question == "noise" and "unknown" in noise:
            raise NoNoise(noise["unknown"])
        if arithmetic:
            under = (noise.get("under", {}) | noise.get("supposed", {})).get(*arithmetic, {})
            keys = {"noise": "whole", "shared_noise": "shared", "noisiest_step": "cause"}
            found = under.get(keys.get(question, question))
        else:
            found = (
                noise.get(question) if question in ("no_rule", "suppositions", "known_limits") else entry.get(question)
            )
        if question == "baseline" and found:
            if "unusable" in found:
                raise UnusableBaseline(found["unusable"])
            return Baseline(read(found["values"]), found["eps"], found["same_kernel"])
        return read(found) if isinstance(found, dict) and "sha256" in found else found
