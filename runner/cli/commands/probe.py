"""`runner probe` measures a device's arithmetic, and writes it as a chip's file."""

import argparse
import hashlib
import importlib
from pathlib import Path

from runner.cli import arguments
from runner.devices.names import parse_devices
from runner.errors import BadInput
from runner.imports import find_import
from runner.load.chips import candidate_chips
from runner.load.folders import has_suffix
from runner.load.yaml_io import write_document
from runner.results.build import run_header
from runner.results.environment import device_line
from runner.spec.chip import chip_for
from runner.storage import write_text
from runner.text import command_line, one_line, printable

CONFIGURED = ("device", "imports", "standards")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="FILE", help="write the chip's file here (default: only print it)")
    add("--device", help="npu, cuda or cpu, with an index if need be (default: the first that works)")
    add(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE_OR_FILE",
        help="a back end or a simulator",
    )
    add(
        "--map",
        action="append",
        default=[],
        metavar="torch=MODULE",
        help="measure this imported module in place of torch",
    )
    add("--standards", action="append", default=[], metavar="DIR", help="look in its chips/ for the chip to extend")


def run(args: argparse.Namespace) -> int:
    if args.output:
        _refuse_to_lose(args.output)
    imports, mapped = [find_import(given) for given in args.imports], dict(arguments.load_options(args).mapped)
    name = mapped.pop("torch", "torch")
    if mapped:
        raise BadInput(f"--map {min(mapped)}: the probe calls only torch's functions, so give --map torch=MODULE")
    if name != "torch" and name.partition(".")[0] not in {module.root for module in imports}:
        raise BadInput(f"--map torch={name}: no such module is imported; add --import with its file or its name")
    candidates = candidate_chips(None, args.standards)

    from runner.devices.discovery import find_devices, open_device
    from runner.probe.library import ProbedLibrary
    from runner.probe.survey import Survey

    wanted = parse_devices(args.given.device or ("cpu" if name != "torch" else args.device))
    device = open_device(find_devices(wanted, imports)[0], imports)
    for imported in imports:
        imported.load()
    environment = device.environment()
    base = chip_for(environment["soc"] if name == "torch" else "", candidates)
    survey = Survey(ProbedLibrary(importlib.import_module(name), device), base)

    subject = device_line(run_header(environment, {})).removeprefix("device: ") if name == "torch" else name
    data = {"description": f"Measured on {subject}", "extends": base.name}
    notes = [f"FAULT, and no fact of the hardware: {fault}" for fault in survey.faults]
    notes += [f"Not measured, and so taken from {base.name}: {fact}" for fact in survey.unmeasured]
    text = write_document(data | {key: facts for key, facts in survey.facts.items() if facts})
    text += "".join(f"# {printable(one_line(note, 400))}\n" for note in notes)
    print(text, end="")
    if not any(survey.facts.values()) and not survey.faults:
        raise BadInput(f"nothing could be measured, as {name} has none of the functions that the probe calls")
    if args.output:
        write_text(args.output, text + _seal(text))
        print(f"\nWrote {args.output}. Read it, and then use it with {command_line(['--chip', str(args.output)])}")
    return 1 if survey.faults else 0


def _seal(text: str) -> str:
    """Returns the last line for a file, which shows whether the file has been edited."""
    return f"# Written by runner probe ({hashlib.sha256(text.encode()).hexdigest()[:16]})\n"


def _refuse_to_lose(path: Path) -> None:
    if not has_suffix(path):
        raise BadInput(f"--output {path}: a chip's file is YAML, so its name must end in .yaml")
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines(keepends=True) if path.is_file() else []
    if path.is_dir() or (lines and lines[-1] != _seal("".join(lines[:-1]))):
        raise BadInput(f"--output {path}: that is not as the probe wrote it, and would be lost; choose another name")
