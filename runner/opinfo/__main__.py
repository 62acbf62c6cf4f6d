"""`python -m runner.opinfo FOLDER [PATTERN ...]` lists the operators there, and writes the cases that match."""

import faulthandler
import fnmatch
import sys
import warnings
from pathlib import Path

from runner.load.aten import INDEX
from runner.opinfo.cases import write_cases
from runner.opinfo.rules import read_rules
from runner.storage import write_text
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import operator_infos


def main(folder: Path, patterns: list[str]) -> None:
    faulthandler.enable()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    rules, infos = read_rules(), {info.full_name: info for info in operator_infos()}
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / INDEX, "\n".join(sorted(infos)))
    for name in sorted({name for pattern in patterns for name in fnmatch.filter(infos, pattern)}):
        write_cases(infos[name], rules, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
