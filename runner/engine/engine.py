"""Turns tasks into records, on one device."""

import functools
import gc
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from runner.devices.base import Device, settings_kept
from runner.dumps.format import Dump, dump_path, write_dump
from runner.engine.baseline import Stored
from runner.engine.inputs import Inputs
from runner.engine.pipeline import Trial
from runner.engine.task import Options, Task
from runner.engine.torch_compile import Compiler
from runner.errors import BadInput, Unavailable, describe
from runner.judge.case import Record, Stop
from runner.judge.outputs import conclude, rule
from runner.results.jsonl import BAD
from runner.spec.case import Case
from runner.spec.conditions import reason_to_skip
from runner.spec.validators import as_flag
from runner.tensors.host_tensor import labelled

_MANY_ELEMENTS = 1 << 21
_KERNEL_DEPENDS_ON = ("soc", "torch_version", "torch_npu_version", "cann_version", "cuda_version", "cpu_capability")


class Engine:
    """`announce` is told each phase as it starts: inputs, op, golden, baseline, judge or dump."""

    def __init__(self, device: Device, options: Options, announce: Callable[[str], None] = lambda phase: None) -> None:
        self.device, self.options, self.announce = device, options, announce
        with settings_kept():
            for module in options.imports:
                module.load()
        self.environment = device.environment()
        self._compiler: Compiler | None = None

    def run(self, task: Task) -> Record:
        """Raises only if the run cannot go on: a dump cannot be written, or a switch does not work."""
        record, elements = self._run(task)
        if elements > _MANY_ELEMENTS:  # lazy values form cycles, which would keep large tensors for many more cases
            gc.collect()
        return record

    def _run(self, task: Task) -> tuple[Record, int]:
        case, started = task.case, time.perf_counter()
        self.device.suspect = False
        trial: Trial | None = None
        more: dict[str, Any] = {}
        findings: list[tuple[str, str]] = []
        try:
            trial = self.prepare(task)
            if not task.lost:
                more["switches"] = self._switch(trial.inputs)
                try:
                    trial.run(self._stored(task, trial.inputs))
                except Stop as stop:
                    trial.findings.append((stop.status, str(stop)))
                    self.device.suspect |= isinstance(stop.__cause__, MemoryError)
                self._count_graphs(trial, more)
                self.announce("judge")
                more["outputs"] = [rule(exhibit, self.options.listing, trial.warnings) for exhibit in trial.exhibits]
        except Stop as stop:
            findings.append((stop.status, str(stop)))
            more |= {} if trial or stop.status == "skip" else {"phase": "inputs"}
        except Unavailable:
            raise
        except Exception as error:
            self.device.suspect = True
            findings.append(("error", f"the runner itself raised {describe(error)}"))
        if trial:
            findings += trial.findings
            more["warnings"] = [{"code": code, "message": text} for code, text in dict.fromkeys(trial.warnings)]
            more |= {"guards": trial.guards} if trial.guards else {}
        kinds = {finding["kind"] for output in more.get("outputs", ()) for finding in output.get("diagnosis", ())}
        if "unwritten" in kinds and trial and trial.guarded:
            trial.guards["unwritten"] = "broken"
        record = task.lost or conclude(case, self.environment, findings, **more)
        record.setdefault("seconds", round(time.perf_counter() - started, 6))
        if self.options.dump and trial and (record["status"] in BAD or (self.options.dump_all and trial.got)):
            self._dump(trial, record)
        return record, trial.inputs.elements + sum(array.size for array in trial.got.values() if array) if trial else 0

    def prepare(self, task: Task) -> Trial:
        """The case with its inputs drawn. Raises Stop if it is to be skipped, or if they cannot be."""
        case = task.case
        try:
            reason = reason_to_skip(case, self.environment)
        except Exception as error:
            raise Stop(f"the `when` of a skip raised {describe(error)}") from None
        if reason:
            raise Stop(reason, "skip")
        self.announce("inputs")
        try:
            inputs = Inputs(case, self.options.seed, Dump(task.inputs).inputs() if task.inputs else None)
        except BadInput as error:
            raise Stop(str(error)) from None
        wrap = None
        if case.mode == "compile" and not task.lost:
            if not (case.template.sequence and self._compiler and self._compiler.template is case.template):
                self._compiler = Compiler(case.template, self.device)
            wrap = functools.partial(self._compiler.compile, inputs=inputs)
        return Trial(inputs, self.device, self.options.guards, wrap, self.announce)

    def _switch(self, inputs: Inputs) -> dict[str, Any]:
        formats = [datum.format for datum in inputs.tensors.values()]
        wanted = {"internal_format": any(name not in (None, "ND") for name in formats)}
        wanted |= {name: inputs.setting(value, as_flag) for name, value in inputs.case.template.switches}
        return self.device.switch(wanted)

    def _count_graphs(self, trial: Trial, more: dict[str, Any]) -> None:
        if trial.wrap and self._compiler:
            more["graphs"] = count = self._compiler.graphs
            wanted = trial.inputs.setting(trial.template.compile.graphs, int, count)
            if wanted != count and trial.got:
                trial.findings.append(
                    ("fail", f"{count} graph(s) have been compiled so far, but {wanted} should have been")
                )

    def _stored(self, task: Task, inputs: Inputs) -> Stored | None:
        if task.baseline is None:
            return None
        if not task.baseline.exists():
            return Stored({}, False)
        try:
            dump = Dump(task.baseline)
            theirs, results = dump.inputs(), dump.results()
        except BadInput as error:
            raise Stop(f"--baseline: {error}") from None
        inputs.stored |= theirs  # so that the upstream gradients are theirs too
        for name, item in inputs.data.items():
            mine, other = dict(labelled(name, item)), dict(labelled(name, theirs.get(name, [])))
            for label in mine.keys() | other.keys():
                if label not in mine or label not in other or not mine[label].has_values_of(other[label]):
                    seeds = f"it was made with --seed {dump.manifest['seed']}, and this run has {self.options.seed}"
                    raise Stop(f"--baseline: the input '{label}' differs from that in {task.baseline}; {seeds}")
        before = dump.manifest["environment"]
        same = all(before.get(name) == self.environment.get(name) for name in _KERNEL_DEPENDS_ON)
        return Stored(results, same and dump.manifest["kernel"] == self._kernel(task.case))

    def _kernel(self, case: Case) -> list[str]:
        return [case.mode, *(step.code for _, step in case.template.op)]

    def _dump(self, trial: Trial, record: Record) -> None:
        assert self.options.dump
        self.announce("dump")
        case, choices = trial.inputs.case, self.options.choices
        path = dump_path(self.options.dump, case)
        about = {
            "record": record,
            "environment": self.environment,
            "seed": self.options.seed,
            "data_id": case.data_id,
            "standard": choices.standard,
            "require_standard": choices.required,
            "kernel": self._kernel(case),
            "imports": [{"given": one.given, "root": one.root} for one in self.options.imports],
            "findings": trial.findings,
        }
        with np.errstate(all="ignore"):
            write_dump(path, case, about, trial.inputs.data | trial.inputs.upstreams, trial.got, trial.exhibits)
        record["dump"] = str(path)
