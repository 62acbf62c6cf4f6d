"""This plugin makes each case a pytest test. The rest of the package is imported only when a case file turns up."""

import argparse
import contextlib
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from runner.text import decode, printable

if TYPE_CHECKING:
    from runner.schedule.on_demand import OnDemand
    from runner.spec.case import Case

_FLAGS = ("device", "import", "standard", "standards", "seed", "deny", "allow")
_CASE_KEY = re.compile(r"(?:^|[{,] *)[\"']?(?:op|inputs|golden)[\"']? *:", re.MULTILINE)
_IN_PYTEST = ("junit", "jobs", "verbose", "color", "failed")
# These are names among the properties of a test.
_WARNING, _CASE, _BASE, _FAIR = "runner warning", "runner case", "runner variant of", "runner variant judged"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("runner", "operator precision cases")
    for flag in _FLAGS:
        group.addoption(f"--runner-{flag}", action="append", default=[], metavar="VALUE", help=f"as runner's --{flag}")
    group.addoption(
        "--runner-flags",
        action="append",
        default=[],
        metavar="TEXT",
        help="more of runner's flags: --runner-flags='--dump d'",
    )
    parser.addini("runner_paths", "folders, files or globs whose YAML cases are collected", type="args", default=[])


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Cases(config), "runner-cases")


class _Cases:
    """This holds the plugin's state for one run of pytest: its flags, its worker and what has been judged."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._exit = contextlib.ExitStack()
        self._args: argparse.Namespace | None = None
        self._configured: set[Path] | None = None
        self._service: OnDemand | None = None
        self._warnings: list[str] = []
        self._judged: set[bool] = set()  # This says of each case that ended whether it was judged.
        self._plans: dict[str, Counter[bool | None]] = {}  # This counts each case's variants by `was_fair`.
        self.loaded: list[Case] = []  # These are the cases before any filter.
        words = [f"--{flag}={value}" for flag in _FLAGS for value in config.getoption(f"runner_{flag}")]
        with _as_usage_error():
            words += [word for text in config.getoption("runner_flags") for word in shlex.split(text)]
        if words:  # A mistake then shows at once, and under xdist before the workers start.
            self._args = _parsed(words)

    @property
    def args(self) -> argparse.Namespace:
        self._args = self._args or _parsed([])
        return self._args

    @property
    def service(self) -> "OnDemand":
        from dataclasses import replace

        from runner.cli import execution
        from runner.schedule.on_demand import OnDemand

        if self._service is None:
            settings = replace(execution.settings_of(self.args), jobs=1, cluster=None)
            number = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
            options, flags = execution.options_of(self.args), execution.flags_of(self.args)
            service = OnDemand(settings, options, flags, number, self.args.baseline)
            self._service = self._exit.enter_context(contextlib.closing(service))
        return self._service

    def _is_configured(self, path: Path) -> bool:
        from runner.load.suite import find_files

        if self._configured is None:
            self._configured = set()
            for entry in (
                *(self.config.rootpath / written for written in self.config.getini("runner_paths")),
                *self.args.paths,
            ):
                with _as_usage_error():
                    self._configured.update(found.resolve() for found in find_files([entry]))
        return path.resolve() in self._configured

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if file_path.suffix.lower() not in (".yaml", ".yml"):
            return None
        named = parent.session.isinitpath(file_path) and _CASE_KEY.search(
            decode(file_path.read_bytes(), errors="ignore")
        )
        return CaseFile.from_parent(parent, path=file_path) if named or self._is_configured(file_path) else None

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Checks the flags that no single file can show to be wrong."""
        if not self.loaded:
            return
        from runner.cli import arguments
        from runner.errors import RunnerError
        from runner.load.maps import check_maps

        try:
            arguments.check_ids(self.args.ids, self.loaded)
            is_rerun = self.config.getoption("lf", False) or any("::" in word for word in self.config.args)
            check_maps({case.template for case in self.loaded}, arguments.load_options(self.args, is_rerun))
        except RunnerError as error:
            items.clear()
            self.config.hook.pytest_collectreport(report=pytest.CollectReport("runner", "failed", str(error), []))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        properties: dict[str, Any] = dict(report.user_properties)
        if _CASE in properties and (report.when == "call" or report.skipped):
            self._judged.add(not report.skipped or hasattr(report, "wasxfail"))
        if report.when == "call":
            self._warnings += [f"{report.nodeid}: {text}" for name, text in report.user_properties if name == _WARNING]
            if _BASE in properties:
                self._plans.setdefault(properties[_BASE], Counter())[properties[_FAIR]] += 1

    def _gaps(self) -> list[str]:
        """Names each case whose plan left out most of itself. A worker of xdist sees only a share of the variants."""
        if not self._plans or hasattr(self.config, "workerinput"):
            return []
        from runner.results.left_out import mostly_left_out

        return [f"{case}: {said}" for case, fair in self._plans.items() if (said := mostly_left_out(fair))]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._gaps() and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if self._judged == {False} and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED  # This is 5, as on the command line.

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        for gap in self._gaps():
            terminalreporter.write_line(f"INCOMPLETE: {printable(gap)}", red=True)
        if self._judged == {False}:
            terminalreporter.write_line("NOTHING JUDGED: every runner case was skipped; -rs says why", red=True)
        if self._warnings:
            terminalreporter.section(f"{len(self._warnings)} {_WARNING}(s)", yellow=True)
            terminalreporter.write_line("\n".join(self._warnings[:20]))

    def pytest_unconfigure(self) -> None:
        self._exit.close()


def _parsed(words: list[str]) -> argparse.Namespace:
    """Refuses every flag that only `runner run` acts on. Such a key of [tool.runner] is left to that command."""
    from runner.cli import arguments, execution, parse

    honoured = {*arguments.SUITE_KEYS, *arguments.LISTING_KEYS, *execution.EXECUTION_KEYS} - {"jobs"}
    honoured |= {"keywords", "ids", "deny", "allow", "dump", "dump_all", "baseline"}
    with _as_usage_error():
        args, unset = parse(["run", *words])[1], parse(["run"])[1].given
    for name, value in vars(unset).items():
        if name not in honoured and getattr(args.given, name) != value:
            instead = "; use pytest's own flag, or `runner run`" if name in _IN_PYTEST else "; use `runner run`"
            raise pytest.UsageError(f"--runner-flags: --{name} has no effect under pytest{instead}")
    return args


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    from runner.errors import RunnerError

    try:
        yield
    except (RunnerError, ValueError) as error:
        raise pytest.UsageError(f"runner: {error}") from None
    except SystemExit:  # argparse has already said why.
        raise pytest.UsageError("runner's flags were not accepted") from None


def _cases(config: pytest.Config) -> _Cases:
    plugin = config.pluginmanager.get_plugin("runner-cases")
    assert isinstance(plugin, _Cases)
    return plugin


class CaseFile(pytest.File):
    """This collects a test for each case of one YAML file."""

    def collect(self) -> Iterator["CaseItem"]:
        from runner.cli import arguments
        from runner.errors import RunnerError
        from runner.spec.select import select, units

        plugin = _cases(self.config)
        args = argparse.Namespace(**vars(plugin.args) | {"paths": [self.path]})
        try:
            suite = arguments.load_suite(args, is_part=True).cases
            cases = select(suite, args.keywords, args.tag, args.ids)
        except RunnerError as error:
            raise self.CollectError(str(error)) from None
        plugin.loaded += suite
        for unit in units(cases):
            for case in unit:
                yield CaseItem.from_parent(self, name=case.id, nodeid=f"{self.nodeid}::{case.id}", case=case, unit=unit)


class CaseItem(pytest.Item):
    """This is the test that runs one case."""

    def __init__(self, *, case: "Case", unit: "list[Case]", **rest: Any) -> None:
        super().__init__(**rest)
        self.case, self.unit = case, unit
        self.user_properties.append((_CASE, case.id))
        self.extra_keyword_matches.update(case.template.tags)

    def runtest(self) -> None:
        from runner.errors import RunnerError
        from runner.results.explain import explain_case
        from runner.results.left_out import was_fair

        try:
            record = _cases(self.config).service.record(self.case, self.unit)
        except RunnerError as error:
            self.session.shouldfail = "the cases cannot run here"
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        self.user_properties += [
            (_WARNING, printable(f"{warning['message']} [{warning['code']}]")) for warning in record["warnings"]
        ]
        if record.get("order"):
            self.user_properties += [(_BASE, f"{record['file']} {record['base']}"), (_FAIR, was_fair(record))]
        if record["status"] == "skip":
            raise pytest.skip.Exception(printable(record["message"]), _use_item_location=True)
        if record["status"] == "xfail":
            pytest.xfail(printable(record["message"]))
        if record["status"] != "pass":
            pytest.fail("\n".join(explain_case(record)), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.case.template.line - 1, self.name
