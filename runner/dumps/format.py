"""A case with all its tensors in one .npz file: plain arrays and a JSON manifest, never a pickle. Needs no torch."""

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
from runner.measure.comparison import Baseline, Comparison, OutputComparison, UnusableBaseline
from runner.measure.lazy import Lazy
from runner.measure.noise import Deviations, Noise, NoNoise
from runner.results.types import CaseRecord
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

    def noise_entry(comparison: Comparison) -> dict[str, Any] | None:
        noise = comparison.noise
        if noise is None:
            return None
        try:
            under = {
                kind: {
                    "whole": put(one.whole.get()),
                    "shared": put(one.shared.get()),
                    "cause": one.cause.get() if wide_allowance(comparison, kind) else None,
                }
                for kind, one in noise.under.items()
            }
        except NoNoise as reason:
            return {"unknown": str(reason)}
        return {"under": under, "names_steps": noise.names_steps, "no_rule": noise.no_rule.get()}

    def output_entry(output: OutputComparison) -> dict[str, Any]:
        comparison = output.comparison
        entry = {"name": output.name}
        if isinstance(comparison, CaseStopped):
            return entry | {"status": comparison.status, "message": str(comparison)}
        try:
            found = comparison.baseline.get()
            baseline: Any = found and {"values": put(found.values), "eps": found.eps, "same_kernel": found.same_kernel}
        except UnusableBaseline as flaw:
            baseline = {"unusable": str(flaw)}
        return entry | {
            **{name: put(getattr(comparison, name)) for name in ("actual", "golden", "valid")},
            **{name: getattr(comparison, name).name for name in ("dtype", "judge_as")},
            "k": comparison.k,
            "fan_in": comparison.fan_in.get(),
            "drift": comparison.drift.get(),
            "sensitivity": put(comparison.sensitivity.get()),
            "baseline": baseline,
            "noise": noise_entry(comparison),
            "unwritten": comparison.unwritten.known,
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
    with writing(path), write_atomically(path) as stream:
        np.savez(stream, manifest=np.frombuffer(to_json(manifest).encode(), np.uint8), **arrays)


def _hash(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()


class Dump:
    """A dump on disk, whose arrays are read on demand. Any damage raises BadInput, which names the file."""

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
            plain = HostTensor(self._array(entry["values"]), None, entry["as"], entry["format"])
            layout = entry["layout"]
            view = layout and View(plain.carrier_shape, tuple(layout["strides"]), layout["offset"])
            if view and (len(view.strides) != len(view.shape) or min(*view.strides, view.offset, 0) < 0):
                raise ValueError("a layout does not fit its tensor")
            return HostTensor(plain.values, view, plain.form, plain.format)

        with self._reading():
            return {name: each(entry, host_tensor) for name, entry in self.manifest["inputs"].items()}

    def results(self) -> dict[str, Array | None]:
        with self._reading():
            return {name: entry and self._array(entry) for name, entry in self.manifest["results"].items()}

    def comparisons(self) -> dict[str, Comparison | CaseStopped]:
        with self._reading():
            return {entry["name"]: self._comparison(entry) for entry in self.manifest["outputs"]}

    def _comparison(self, entry: dict[str, Any]) -> Comparison | CaseStopped:
        if "actual" not in entry:
            return CaseStopped(entry["message"], entry["status"])
        second = entry["baseline"]
        values = self._array(second["values"]) if second and "values" in second else None

        def baseline() -> Baseline | None:
            if second and "unusable" in second:
                raise UnusableBaseline(second["unusable"])
            return Baseline(values, second["eps"], second["same_kernel"]) if values else None

        sensitivity = entry["sensitivity"] and self._array(entry["sensitivity"])
        return Comparison(
            self._array(entry["actual"]),
            self._array(entry["golden"]),
            dtype_named(entry["dtype"]),
            dtype_named(entry["judge_as"]),
            entry["k"],
            entry["valid"] and self._array(entry["valid"]),
            Lazy(baseline),
            Lazy(lambda: sensitivity),
            Lazy(lambda: entry["fan_in"]),
            Lazy(lambda: entry.get("drift")),
            self._noise(entry.get("noise")),
            unwritten=Lazy(known=entry.get("unwritten")),
        )

    def _noise(self, entry: dict[str, Any] | None) -> Noise | None:
        if entry is None:
            return None

        def lazily(stored: dict[str, Any] | None) -> Lazy[Array]:
            def read() -> Array:
                if stored is None:
                    raise NoNoise(entry["unknown"])
                with self._reading():
                    return self._array(stored)

            return Lazy(read)

        if "unknown" in entry:
            return Noise({"wide": Deviations(lazily(None), lazily(None))}, doubtful=True)
        under = {
            kind: Deviations(lazily(one["whole"]), lazily(one["shared"]), Lazy(known=one["cause"]))
            for kind, one in entry["under"].items()
        }
        return Noise(under, entry["names_steps"], no_rule=Lazy(known=entry["no_rule"]))

    def _bytes(self, key: str) -> Any:
        with zipfile.ZipFile(self.path) as archive, archive.open(f"{key}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def _array(self, entry: dict[str, Any]) -> Array:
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
