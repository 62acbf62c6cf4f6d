"""What the tests of `runner import` share."""

import csv
import io
from pathlib import Path

from runner.load.yaml_io import parse_documents, plain

ODD_CELLS = ["()", "((),)", "(((),),)", "None", "(None,)", "5", "-0", "1.5", "'a'", "{}"]
ODD_CELLS += ["{1:2}", "((((1,),),),)", "1j", "(True,)", "((1,2),{})"]
ODD_CELLS += ["(nan,nan)", "((inf,inf),)", "{'other':{}}", "{'other':'a'}", "{[1]:2}"]
ODD_CELLS += ["1" * 400, "{'class':1}", "[[1,2],[[3]]]", "range(3)", "fp16*2"]
ODD_CELLS += ["int", "(({},),)", "b'a'", "...", "{'out':1}"]


def documents(text):
    problems = []
    found = [plain(document.data) for document in parse_documents(text, Path("x.yaml"), "x.yaml", problems)]
    assert problems == []
    return found


def saved(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


def table(*rows):
    """CSV with a row for each mapping."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return saved([columns, *([row.get(column) for column in columns] for row in rows)])


def statuses(records):
    return [record["status"] for record in records]


def with_each_part_replaced(data, others):
    """Copies of JSON data, each with one value in it replaced by one of `others`."""
    keys = data.keys() if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()
    for key in keys:
        for other in (*others, *with_each_part_replaced(data[key], others)):
            copy = data.copy()
            copy[key] = other
            yield copy
