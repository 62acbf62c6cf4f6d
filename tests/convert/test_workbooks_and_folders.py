import csv
import io
from pathlib import Path

import openpyxl
from imported import documents

SAMPLE = (Path(__file__).parent / "sample.csv").read_text(encoding="utf-8")
HEADER = ["testcase_name", "api_name", "tensor_view_shapes", "tensor_dtypes", "absolute_precision"]
ROW = ["a", "torch.abs", "((3,),)", "fp32"]
GOOD = ",".join(HEADER) + "\n" + ",".join(ROW) + "\n"


def workbook(sheets, merged=()):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(stream)
    return stream.getvalue()


def test_a_workbook_reads_as_its_table_does(convert):
    typed = {"True": True, "False": False, "1": 1, "": None}
    rows = [[typed.get(cell, cell) for cell in row] for row in csv.reader(io.StringIO(SAMPLE))]
    done = convert(workbook({"notes": [["read me"]], "cases": [["title"], [], *rows]}), name="t.xlsx")
    assert done.code == 0, done.err
    assert documents(done.out) == documents(convert(SAMPLE).out)


def test_an_error_or_a_formula_with_no_result_is_not_an_empty_cell(convert):
    sheets = {"one": [HEADER, [*ROW, "#N/A"], [*ROW, "=1/100"]], "two": [HEADER, [*ROW, 0.5]]}
    done = convert(workbook(sheets), name="t.xlsx")
    assert "t.xlsx[one]:2: a is not converted: a spreadsheet's error" in done.err
    assert "the formula in E3 has no stored result" in done.err
    assert [case["standard"] for case in documents(done.out)] == [{"isclose": {"atol": 0.5}}]


def test_a_merged_cell_holds_for_each_of_its_rows(convert):
    done = convert(workbook({"one": [HEADER, [*ROW, 0.5], ROW]}, ["E2:E3"]), name="t.xlsx")
    assert [case["standard"] for case in documents(done.out)] == [{"isclose": {"atol": 0.5}}] * 2


def test_a_folder_is_mirrored_and_a_bad_file_costs_no_other(write, cli, folder):
    for name in ("ops/abs/t.csv", "ops/abs/t.tsv", "ops/neg/t.csv", "ops/.git/t.csv"):
        write(name, GOOD)
    write("ops/broken.json", '[{"range_values": ')
    write("ops/settings.json", "{// not cases}")
    write("ops/timings.csv", "name,seconds\n")
    done = cli("import", "ops", "-o", "cases")
    assert done.code == 1
    assert "ops/broken.json:1: not valid JSON" in done.err
    assert "read 3 files; 1 could not be read, 2 held no cases" in done.err
    written = sorted(str(path.relative_to(folder / "cases")) for path in folder.glob("cases/**/*.yaml"))
    assert written == ["abs/t.tsv.yaml", "abs/t.yaml", "neg/t.yaml"]
    assert [case["name"] for case in documents(cli("import", "ops").out)] == ["a", "a.2", "a.3"]


def test_nothing_is_written_if_one_file_is_in_the_way(write, cli, folder):
    write("ops/a.csv", GOOD), write("ops/b.csv", GOOD), write("cases/b.yaml", "op: mine")
    assert cli("import", "ops", "-o", "cases").code == 2
    assert not (folder / "cases/a.yaml").exists()
    assert "no file in it holds cases" in cli("import", "cases").err
