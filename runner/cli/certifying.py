"""This module ends a command in a certificate, which both `run` and `report` can do."""

import argparse
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from runner.certify.certificate import certify, waivers_for
from runner.errors import BadInput
from runner.report.certificate import print_certificate, write_certificate
from runner.results.types import CaseRecord, RunHeader
from runner.storage import refuse_foreign, remove_own

_OTHER_FILES = ("results", "junit", "html", "csv", "markdown", "waivers")


def add_certificate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("acceptance, under a plan such as cann-l0").add_argument
    add("--certificate", type=Path, metavar="NAME", help="write the certificate as NAME.html and NAME.json")
    add("--waivers", type=Path, metavar="FILE", help="YAML with the reasons for which gaps are accepted")


def remove_certificate(name: Path | None) -> None:
    """Call this before anything can go wrong, so that a run that dies leaves no earlier certificate in its name."""
    for path in _files_named(name):
        remove_own("certificate", path)


class Certifier:
    """A certifier ends a run with its certificate. `intent` is a header's `plan`.

    Make it before any case runs, so that a mistake in its flags costs nothing.
    """

    def __init__(self, args: argparse.Namespace, intent: Mapping[str, Any], default: Path | None) -> None:
        self._args, self._intent, self._default = args, intent, default
        self._waivers = waivers_for(intent, args.waivers)
        others = [os.path.realpath(path) for flag in _OTHER_FILES if (path := getattr(args, flag, None))]
        for path in _files_named(name := args.certificate or default):
            if path.is_dir() or os.path.realpath(path) in others:
                raise BadInput(f"--certificate {name}: {path} has another use; choose another name")
            refuse_foreign("certificate", path)

    def conclude(self, header: RunHeader, records: Iterable[CaseRecord], code: int) -> int:
        """Prints and writes the certificate, and gives the exit code in place of `code`, which is that of the cases.

        A shard, or the rerun of one case, is not an attempt at one unless --certificate says so.
        """
        certificate = certify(header, records, self._waivers)
        planned = sum(template["cases"] for template in self._intent["templates"])
        is_part = bool(header.get("shard")) or (header.get("total") or 0) < planned
        files = _files_named(self._args.certificate or (None if is_part else self._default))
        if files:
            write_certificate(files[0], files[1], certificate)
        print_certificate(certificate, self._args.color, is_part and not files, files)
        if certificate["certified"]:
            return 0
        if not self._args.certificate and (is_part or self._intent["departures"]):
            return code
        return code or 1


def certifier_for(
    args: argparse.Namespace, intent: Mapping[str, Any] | None, default: Path | None = None
) -> Certifier | None:
    if intent:
        return Certifier(args, intent, default)
    if args.certificate:
        raise BadInput("--certificate needs a run under a plan that ends in one, such as --plan cann-l0")
    return None


def _files_named(name: Path | None) -> list[Path]:
    if name is None:
        return []
    stem = name.with_suffix("") if name.suffix.lower() in (".html", ".json") else name
    return [Path(f"{stem}.html"), Path(f"{stem}.json")]
