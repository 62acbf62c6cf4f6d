"""Inspects cases in a process of its own, which the wheel's schemas may take over and a golden may crash.

Importing this does not import torch.
"""

import multiprocessing
import signal
import warnings
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection

from runner.check.findings import Finding, Inspection, calls_npu
from runner.errors import BadInput, RunnerError, Unavailable, describe
from runner.imports import Import
from runner.spec.case import Case


class DeepCheck:
    def __init__(self, seed: int, imports: Sequence[Import], timeout: float) -> None:
        self.seed, self.imports, self.timeout = seed, imports, timeout
        self.wheel = ""  # the name and version of the one in use
        self.no_wheel = ""  # why there is none, if a case needs it

    def inspect(self, cases: Sequence[Case]) -> Iterator[Inspection]:
        """One for each case, in order."""
        done = 0
        while done < len(cases):
            for inspection in self._until_lost(cases[done:]):
                done += 1
                yield inspection

    def _until_lost(self, cases: Sequence[Case]) -> Iterator[Inspection]:
        context = multiprocessing.get_context("spawn")
        reader, writer = context.Pipe(duplex=False)
        process = context.Process(target=_serve, args=(writer, cases, self.seed, self.imports), daemon=True)
        process.start()
        writer.close()
        case = None
        try:
            greeting = reader.recv()
            if isinstance(greeting, RunnerError):
                raise greeting
            self.wheel, self.no_wheel = self.wheel or greeting[0], self.no_wheel or greeting[1]
            for case in cases:
                seconds = case.template.timeout or self.timeout
                if not reader.poll(seconds):
                    yield _lost(case, f"its inputs and its golden took more than {seconds:g} s")
                    return
                yield reader.recv()
        except EOFError:
            process.join()
            code = process.exitcode or 0
            how = f"died ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
            if case is None:
                raise Unavailable(f"the process that runs goldens {how} while it imported its modules") from None
            yield _lost(case, f"the process that ran its golden {how}")
        finally:
            process.kill()
            process.join()
            reader.close()


def _lost(case: Case, message: str) -> Inspection:
    return Inspection([Finding("error", case.template.line, message)])


def _serve(parent: Connection, cases: Sequence[Case], seed: int, imports: Sequence[Import]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    try:
        from runner.check.deep import Inspector
        from runner.check.npu_schemas import Wheel
        from runner.tensors.torch_bridge import torch

        torch.set_num_threads(1)  # on a busy machine, more threads take several times as long
        for module in imports:
            module.load()
    except Exception as error:
        parent.send(error if isinstance(error, BadInput) else Unavailable(f"torch cannot start: {describe(error)}"))
        return
    wheel, no_wheel = None, ""
    try:
        needed = any(calls_npu((*case.template.op, *case.template.baseline.op)) for case in cases)
        wheel = Wheel() if needed else None
    except Unavailable as reason:
        no_wheel = str(reason)
    parent.send((f"torch_npu {wheel.version}" if wheel else "", no_wheel))
    for case in cases:
        try:
            inspection = Inspector(case, seed, wheel).inspect()
        except Exception as error:
            inspection = _lost(case, f"checking it raised {describe(error)}")
        parent.send(inspection)
