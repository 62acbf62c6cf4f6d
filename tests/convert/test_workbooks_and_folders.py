import csv
import io
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pytest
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


def edited(book, old, new):
    """The workbook with other text in its sheets' XML, for what openpyxl cannot write or takes minutes to."""
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(book)) as before, zipfile.ZipFile(stream, "w") as after:
        assert old.encode() in before.read("xl/worksheets/sheet2.xml")
        for name in before.namelist():
            after.writestr(name, before.read(name).replace(old.encode(), new.encode()))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("</sheetData>", '<row r="1048576"><c r="J1048576" s="0"/></row></sheetData>'),
        ("</sheetData>", '<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>'),
        ("</row>", '<c r="XFD1" s="0"/></row>'),
        ('ref="A1:E5"', 'ref="A1:XFD1048576"'),
        ('ref="A1:E5"', 'ref="A1"'),
        ("</sheetData>", '</sheetData><mergeCells><mergeCell ref="G1:XFD1048576"/></mergeCells>'),
        ("</sheetData>", '</sheetData><mergeCells><mergeCell ref="E5:E1048576"/></mergeCells>'),
        ("</sheetData>", '</sheetData><hyperlinks><hyperlink ref="G1:J1048576" location="A1"/></hyperlinks>'),
    ],
)
def test_the_empty_part_of_a_sheet_costs_nothing(convert, old, new):
    book = workbook({"one": [HEADER, [], [], [*ROW, "#N/A"], [*ROW, 0.5]]})

    def imported(book):
        tracemalloc.start()
        done, peak = convert(book, name="t.xlsx"), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return done, peak

    (clean, usual), (done, peak) = imported(book), imported(edited(book, old, new))
    assert done == clean and peak < usual + (1 << 20)
    assert "t.xlsx:4: a is not converted" in done.err and len(documents(done.out)) == 1


def test_a_row_at_the_end_of_a_sheet_keeps_its_number(convert):
    book = workbook({"one": [HEADER, ROW]})
    last = '<row r="1048576"><c r="E1048576" t="e"><v>#REF!</v></c></row></sheetData>'
    assert "t.xlsx:1048576: " in convert(edited(book, "</sheetData>", last), name="t.xlsx").err


def test_a_formula_gives_its_stored_result(convert):
    book = edited(workbook({"one": [HEADER, [*ROW, "=1/4"]]}), "</f><v", "</f><v>0.25</v><v")
    assert [case["standard"] for case in documents(convert(book, name="t.xlsx").out)] == [{"isclose": {"atol": 0.25}}]


def test_a_damaged_sheet_is_named(convert):
    done = convert(edited(workbook({"one": [HEADER, ROW]}), "</sheetData>", "</row>"), name="t.xlsx")
    assert done.code == 2 and "t.xlsx: cannot read this workbook" in done.err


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
