"""Turns task after task into records, on one device."""

import functools
import gc
import time
import traceback
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from runner import machine
from runner.devices.base import Device
from runner.devices.takeover import TAKEOVER
from runner.dumps.format import Dump, dump_path, write_dump
from runner.engine.baseline import Stored
from runner.engine.calls import Calls
from runner.engine.checks.variants import drawn
from runner.engine.drawing_ahead import DrawingAhead
from runner.engine.more_draws import seed_of_draw, with_more_draws, with_second_call
from runner.engine.own_kernel import add_remarks
from runner.engine.pipeline import CaseRun
from runner.engine.task import EngineOptions, Task
from runner.engine.timing import time_op
from runner.engine.torch_compile import Compiler
from runner.errors import BadInput, CaseStopped, Unavailable, describe, origin
from runner.judge.case import conclude
from runner.load.chips import candidate_chips
from runner.native.host import environment_of
from runner.reference.inputs import Inputs
from runner.reference.large_noise import LARGE
from runner.reference.noise import Noises
from runner.reference.site import ON_HOST, GoldenSite, site_for
from runner.results.types import (
    BAD,
    CaseDetails,
    CaseRecord,
    Finding,
    OpSeconds,
    Phase,
)
from runner.spec.case import Case
from runner.spec.chip import chip_for
from runner.spec.conditions import reason_to_skip
from runner.spec.ranks import of_rank
from runner.spec.variant import LeftOut
from runner.tensors.host_tensor import InputValues, labelled
from runner.tensors.torch_bridge import torch

_MANY_ELEMENTS = 1 << 21
_KERNEL_DEPENDS_ON = ("soc", "torch_version", "torch_npu_version", "cann_version", "cuda_version", "cpu_capability")


class Engine:
    """Runs cases. `set_phase` is told each phase as it starts."""

    def __init__(self, options: EngineOptions, device: Device, set_phase: Callable[[Phase], None]) -> None:
        if options.golden_device == "device" and not device.has_float64:
            raise Unavailable(f"--golden-device device: {device.name} has no float64 arithmetic; use auto or cpu")
        if options.golden_device == "device" and TAKEOVER:
            raise Unavailable("--golden-device device: an import has taken over torch's operators; use auto or cpu")
        self.device, self.options, self._tell_phase = device, options, set_phase
        # This keeps torch's threads for the op while a large case has changed them.
        self._op_threads: int | None = None
        self._is_large = False
        environment = device.environment()
        self.chip = chip_for(environment["soc"], options.chips or candidate_chips(None))
        environment |= {"chip": self.chip.name, "chip_digest": self.chip.digest}
        self.environment = self._own_environment = environment
        self._compiler: Compiler | None = None
        self._noises: Noises | None = None  # These are of the last case of a plan that ran on its own data.
        self._drawing = DrawingAhead(options.seed)

    def expect(self, tasks: Iterable[Task]) -> None:
        self._drawing.expect(tasks)

    def run(self, task: Task) -> CaseRecord:
        """Runs a task. It raises only if the run cannot go on: a dump cannot be written, or a switch does not work."""
        try:
            record, large = self._run(task)
            left_out, variant = record.get("left_out"), task.case.variant
            while variant and (variant := variant.retried(left_out)):
                again, large = self._run(replace(task, case=replace(task.case, variant=variant)))
                left_out = again.get("left_out")
                record = record if left_out else again
        finally:
            self._is_large = False
            self._set_threads(False)
        # A cycle, as an exception makes, would keep large tensors for many more cases. A collection is slow, though.
        if large and (large() or record["status"] != "pass"):
            gc.collect()
        return record

    def set_phase(self, phase: Phase) -> None:
        self._tell_phase(phase)
        self._set_threads(self._is_large and phase in (Phase.GOLDEN, Phase.JUDGE))

    def _set_threads(self, borrows: bool) -> None:
        """Lends the idle cores to a large case's golden. Its op gets none, as that could change its result."""
        if borrows:
            self._op_threads = self._op_threads or torch.get_num_threads()
            torch.set_num_threads(machine.threads())
        elif self._op_threads:
            torch.set_num_threads(self._op_threads)
            self._op_threads = None

    def _run(self, task: Task) -> tuple[CaseRecord, weakref.ref[Inputs] | None]:
        """Returns the task's record, and a weak reference to its inputs if the case was large."""
        started = time.perf_counter()
        run: CaseRun | None = None
        details: CaseDetails = {"chip": self.chip.name}
        findings: list[Finding] = []
        self.environment = self._own_environment
        try:
            self.environment = self.environment | environment_of(task.case.template, self.device)
            run = self._prepare(task)
            if not task.lost:
                details["switches"] = self._switch(run.inputs)
                self._run_once(task, run)
                self._count_graphs(run, details)
                if self._can_draw_again(task, run):
                    run = with_more_draws(run, functools.partial(self._on_another_draw, run))
                run = with_second_call(run, functools.partial(self._on_other_inputs, run, run.site))
                add_remarks(run)
        except LeftOut as left_out:
            # A failure that was already found, such as a guard's, still counts.
            if run is None or not any(finding.status == "fail" for finding in run.findings):
                details["left_out"], run = left_out.kind, None
            findings.append(Finding("skip", str(left_out)))
        except CaseStopped as stop:
            findings.append(Finding(stop.status, str(stop)))
            if run is None and stop.status != "skip":
                details["phase"] = Phase.INPUTS.value
        except Unavailable:
            raise
        except Exception as error:
            self.device.needs_restart = True
            findings.append(Finding("error", f"the runner itself raised {describe(error)} (at {origin(error)})"))
            details["log"] = traceback.format_exc()
        details["seconds"] = round(time.perf_counter() - started, 6)
        if run is None:
            return task.lost or self._conclude(task.case, findings, details), None

        details["outputs"], details["warnings"] = run.outputs, run.warnings
        if variant := run.inputs.case.variant:
            tied = f"; {', '.join(run.tied)} not judged, as it has more than one right value" if run.tied else ""
            details["variant"] = variant.words + tied
        if task.explained_by and any(output["status"] == "fail" for output in run.outputs):
            details["within_rounding"] = run.meets(task.explained_by)
        if run.comparisons:
            details["golden_device"] = run.site.name
        if run.template.sample_of and not run.comparisons and (run.op_raised or not run.got):
            details["phase"] = Phase.OP.value  # Naming the golden would leave the operator unjudged.
        if run.missing:
            details["missing"] = True
        if run.calls.taken_over:
            details["taken_over"] = sorted(run.calls.taken_over)
        if run.calls.guards:
            details["guards"] = run.calls.guards
        if run.calls.native:
            run.calls.native.complete(details)
        record = task.lost or self._conclude(run.inputs.case, findings + run.findings, details, run)
        if record["status"] == "fail" and run.find_causes():
            details["outputs"], details["warnings"] = run.outputs, run.warnings
            details["seconds"] = round(time.perf_counter() - started, 6)
            record = self._conclude(run.inputs.case, findings + run.findings, details, run)
        if self.options.time and record["status"] == "pass" and run.template.raises is None:
            try:
                record["op_seconds"] = self._time(run)
            except CaseStopped as stop:
                run.findings.append(Finding("error", str(stop)))
                record = self._conclude(run.inputs.case, findings + run.findings, details, run)
        if self.options.dump and not task.alone and (record["status"] in BAD or (self.options.dump_all and run.got)):
            self._dump(run, record)
        elements = run.inputs.elements + sum(array.size for array in run.got.values() if array)
        return record, weakref.ref(run.inputs) if elements * (run.inputs.case.ranks or 1) > _MANY_ELEMENTS else None

    def _run_once(self, task: Task, run: CaseRun) -> None:
        """Runs a case, and spares a plan's variants the work that would tell nothing new.

        One that changes only layouts has the case's own noise. And one of a case with a known fault is likely to fail
        for that reason, so causes are looked for only if no xfail excuses it.
        """
        variant, listing = task.case.variant, self.options.listing
        has_own_data = "plan" in run.template.data and (not variant or variant.changes_layout) and not self._is_large
        if listing and variant and run.template.xfails and not task.case.ranks:
            listing = replace(listing, causes=False)
        run.noises = self._noises if has_own_data else None
        run.run(listing, self._stored(task, run.inputs))
        self._noises = run.noises if has_own_data else self._noises

    def _time(self, run: CaseRun, slowest: Callable[[float], float] = float) -> OpSeconds:
        calls = Calls(run.inputs, self.device, False, run.calls.compile, self.set_phase, self.options.imports)
        return time_op(calls, slowest)

    def _conclude(
        self, case: Case, findings: Sequence[Finding], details: CaseDetails, run: CaseRun | None = None
    ) -> CaseRecord:
        tensors = run.inputs.tensors if run else None
        return conclude(case, self.environment, findings, details, tensors, self.options.deny)

    def _prepare(self, task: Task) -> CaseRun:
        """Draws the case's inputs. Raises CaseStopped if it is to be skipped, or if they cannot be drawn."""
        case = task.case
        try:
            reason = reason_to_skip(case, self.environment)
        except Exception as error:
            raise CaseStopped(f"the `when` of a skip raised {describe(error)}") from None
        if reason := reason or self.device.lacks(case.template.functions):
            raise CaseStopped(reason, "skip")
        self.set_phase(Phase.INPUTS)
        try:
            if task.inputs:
                inputs = Inputs(case, self.options.seed, Dump(task.inputs).inputs())
            elif task.given is not None:
                inputs = drawn(case, self.options.seed, task.given)
                inputs.golden = task.golden
            else:
                inputs = self._drawing.inputs_of(case, lambda other: not reason_to_skip(other, self.environment))
        except BadInput as error:
            raise CaseStopped(str(error)) from None
        if inputs.case.values is not case.values and (reason := reason_to_skip(inputs.case, self.environment)):
            raise CaseStopped(reason, "skip")  # The case is skipped at the sizes of its variant.
        compile = None
        if case.mode == "compile" and not task.lost:
            if not (case.template.sequence and self._compiler and self._compiler.template is case.template):
                self._compiler = Compiler(case.template, self.device)
            compile = functools.partial(self._compiler.compile, inputs=inputs)
        self._is_large = inputs.elements >= LARGE
        calls = Calls(
            inputs, self.device, self.options.guards, compile, self.set_phase, self.options.imports, task.seen
        )
        return CaseRun(calls, site_for(self.options.golden_device, self.device, inputs), self.chip)

    def _can_draw_again(self, task: Task, run: CaseRun) -> bool:
        """Says whether the case may be run on more draws.

        Only a plain pass needs more evidence, and only a case that draws its own data can give any.
        """
        template, case = run.template, task.case
        is_plain = not (task.inputs or task.given is not None or case.variant or template.sequence or run.calls.compile)
        passed = not run.findings and all(output["status"] == "pass" for output in run.outputs)
        return is_plain and passed and not self._is_large and not any(spec.file for spec in template.inputs)

    def _on_another_draw(self, first: CaseRun, number: int) -> CaseRun:
        inputs = Inputs(first.inputs.case, seed_of_draw(self.options.seed, first.inputs.case, number))
        return self._on_other_inputs(first, ON_HOST, inputs)

    def _on_other_inputs(self, first: CaseRun, site: GoldenSite, inputs: Inputs) -> CaseRun:
        compile = first.calls.compile
        calls = Calls(inputs, self.device, self.options.guards, compile, self.set_phase, self.options.imports)
        run = CaseRun(calls, site, self.chip)
        run.run(self.options.listing)
        return run

    def _switch(self, inputs: Inputs) -> dict[str, Any]:
        has_format = any(host.format not in (None, "ND") for host in inputs.tensors.values())
        wanted = {"internal_format": True} if has_format else {}
        return self.device.switch(wanted | inputs.switches)

    def _count_graphs(self, run: CaseRun, details: CaseDetails) -> None:
        if run.calls.compile and self._compiler:
            details["graphs"] = count = self._compiler.graphs
            wanted = run.inputs.setting(run.template.compile.graphs, int, count)
            if wanted != count and run.got and not (run.inputs.case.variant and run.inputs.case.variant.earlier):
                run.findings.append(
                    Finding("fail", f"{count} graph(s) have been compiled so far, but {wanted} should have been")
                )

    def _stored(self, task: Task, inputs: Inputs) -> Stored | None:
        if task.baseline is None:
            return None
        if not task.baseline.exists():
            return Stored({}, False)
        try:
            dump = Dump(task.baseline)
            theirs, results = of_rank(dump.inputs(), task.case.rank), of_rank(dump.results(), task.case.rank)
        except BadInput as error:
            raise CaseStopped(f"--baseline: {error}") from None
        inputs.stored |= theirs  # The upstream gradients are then theirs too.
        for name, item in inputs.data.items():
            mine, other = dict(labelled(name, item)), dict(labelled(name, theirs.get(name, [])))
            for label in mine.keys() | other.keys():
                if label not in mine or label not in other or not mine[label].has_values_of(other[label]):
                    seeds = f"it was made with --seed {dump.manifest['seed']}, and this run has {self.options.seed}"
                    raise CaseStopped(f"--baseline: the input '{label}' differs from that in {task.baseline}; {seeds}")
        before = dump.manifest["environment"]
        same = all(before.get(name) == self.environment.get(name) for name in _KERNEL_DEPENDS_ON)
        return Stored(results, same and dump.manifest["kernel"] == self._kernel(task.case))

    def _kernel(self, case: Case) -> list[str]:
        """Returns what tells one kernel from another: its text, and the contents of any module that it calls."""
        modules = [module.digest() for module in self.options.imports if module.root in case.template.modules]
        return [case.mode, *(step.code for _, step in case.template.op), *modules]

    def _dump(self, run: CaseRun, record: CaseRecord) -> None:
        assert self.options.dump
        path, inputs = dump_path(self.options.dump, run.inputs.case), run.inputs
        self._write_dump(path, run, record, inputs.of_all_ranks or inputs.data | inputs.upstreams)
        record["dump"] = str(path)

    def _write_dump(self, path: Path, run: CaseRun, record: CaseRecord, inputs: InputValues) -> None:
        self.set_phase(Phase.DUMP)
        case, choices = run.inputs.case, self.options.choices
        about = {
            "record": record,
            "environment": self.environment,
            "seed": self.options.seed,
            "data_id": case.data_id,
            "standard": choices.standard,
            "require_standard": choices.required,
            "default_standard": choices.default,
            "goldens": choices.goldens,
            "kernel": self._kernel(case),
            "imports": [
                {"given": module.given, "root": module.root, "flag": module.flag} for module in self.options.imports
            ],
            "findings": run.findings,
        }
        with np.errstate(all="ignore"):
            write_dump(path, case, about, inputs, run.got, run.comparisons)
