"""This module loads the corpus's cases. Importing it does not import torch."""

from pathlib import Path

from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import cases_of
from runner.load.yaml_io import read_documents
from runner.spec.case import Case

TUNING, HELD_OUT = "tuning", "held_out"


def corpus_cases(seed: int) -> list[Case]:
    catalogue = Catalogue()
    files = [Path(__file__).parent / f"{part}.yaml" for part in (TUNING, HELD_OUT)]
    documents = [document for path in files for document in read_documents(path, catalogue.problems)]
    return cases_of(documents, catalogue, LoadOptions(seed=seed))
