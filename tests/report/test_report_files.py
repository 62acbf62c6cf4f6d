import csv
import re
from xml.etree import ElementTree

import pytest
from stored_runs import AWKWARD, awkward, case, header, store, wrong_tail

from runner.results.types import STATUSES

EVERY_FORMAT = (
    "--html",
    "r.html",
    "--junit",
    "r.xml",
    "--markdown",
    "r.md",
    "--csv",
    "r.csv",
    "--results",
    "all.jsonl",
)


@pytest.fixture
def render(folder, cli):
    def render(records, head=None):
        done = cli("report", store(folder / "run.jsonl", head or header(), records), *EVERY_FORMAT)
        assert "Traceback" not in done.said
        return done

    return render


def table(folder):
    with (folder / "r.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_junit_gives_each_status_its_element(render, folder):
    assert render([case(status, status, message="why", seconds=0.25) for status in STATUSES]).code == 1
    root = ElementTree.parse(folder / "r.xml").getroot()
    found = {test.get("name"): [child.tag for child in test] for test in root.iter("testcase")}
    assert found == {
        "pass": [],
        **{status: ["failure"] for status in ("fail", "xpass")},
        **{status: ["error"] for status in ("error", "crash", "timeout")},
        **{status: ["skipped"] for status in ("skip", "xfail")},
    }
    for element in (root, root[0]):
        assert [element.get(name) for name in ("tests", "failures", "errors", "skipped", "time")] == [*"8232", "2.000"]


def test_no_format_calls_an_unfinished_run_passed(render, folder, cli):
    assert render([case("a")], header(planned=3)).code == 1
    assert ElementTree.parse(folder / "r.xml").getroot().get("errors") == "1"
    assert (folder / "r.md").read_text().startswith("## INCOMPLETE: 1 passed, 2 not run")
    assert "<title>INCOMPLETE" in (folder / "r.html").read_text(encoding="utf-8")
    assert table(folder)[-1]["status"] == "incomplete"
    assert cli("report", "all.jsonl").code == 1


def test_csv_has_a_row_for_each_check(render, folder):
    render([case("a", value=-0.25, limit=2.0), case("b", "skip", message="needs npu"), wrong_tail()])
    first, second, *rest = table(folder)
    assert [first[name] for name in ("id", "check", "value", "limit", "passed")] == [
        "a",
        "largest",
        "-0.25",
        "2.0",
        "True",
    ]
    assert (second["status"], second["message"], second["check"]) == ("skip", "needs npu", "")
    assert len(rest) == len(wrong_tail()["outputs"][0]["checks"])


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=A1", " \r=A1", "＝A1", "a;=A1"])
def test_csv_holds_no_formula(render, folder, text):
    render([case(text, "fail", "-inf", file=text, message=text, op=text, relation="==")])
    for cell in table(folder)[0].values():
        assert not any(part.strip().startswith(tuple("=+-@＝")) for part in cell.split(";"))


def test_text_stays_text(render, folder):
    done = render(
        [awkward(), case("fence", "error", message="```\n# heading\n````")], header(environment={"soc": AWKWARD})
    )
    assert "\x1b" not in done.out
    failure = ElementTree.parse(folder / "r.xml").getroot().find(".//failure")
    assert "</script><img src=x onerror=alert(1)> ]]>" in failure.text
    assert "<img" not in (folder / "r.html").read_text(encoding="utf-8")
    assert "中文" in table(folder)[0]["id"]
    markdown = (folder / "r.md").read_text(encoding="utf-8")
    outside = re.sub(r"(?ms)^(`{3,})text\n.*?^\1$", "", markdown)
    outside = re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", outside)
    assert "<img" not in outside
    assert "# heading" not in outside
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in markdown.splitlines() if line.startswith("|")}) == 1


def test_markdown_fits_a_comment(render, folder):
    render([case(f"c{i}", "error", message="word " * 4000, rerun=["runner", f"c{i}"]) for i in range(100)])
    markdown = (folder / "r.md").read_text()
    assert len(markdown) < 65_536
    assert "rerun: runner c0" in markdown
    assert "80 more cases" in markdown


def test_the_fewest_fields_are_enough(render):
    check = {"name": "largest", "value": "inf", "limit": 1, "passed": False}
    output = {"name": "out", "standard": "team", "passed": False, "checks": [check]}
    records = [case("a", "fail", outputs=[output]), {"type": "case", "id": "b", "file": "f", "status": "pass"}]
    done = render(records, {"type": "run", "version": 1, "environment": {}})
    assert done.code == 1
    assert "FAILED  largest  inf  limit 1" in done.out


def test_any_field_may_be_null(render):
    record = wrong_tail()
    kept = ("type", "id", "file", "status")
    nulls = [record | {"id": name, name: None} for name in (*record, "guards", "tags", "seconds") if name not in kept]
    output = record["outputs"][0]
    nulls += [record | {"id": f"o.{name}", "outputs": [output | {name: None}]} for name in output]
    head = header(**dict.fromkeys(("planned", "total", "shard", "suite", "standards", "gaps", "started")))
    assert f"FAILED: {len(nulls)} failed" in render(nulls, head).out


@pytest.mark.parametrize(
    ("record", "head", "said"),
    [
        (case("a", outputs="x"), {}, "run.jsonl: the case a is damaged: outputs should be a list"),
        (case("a", outputs=[{"checks": [3]}]), {}, "outputs[0].checks[0] should be a mapping"),
        (case("a", line="3"), {}, "line should be a whole number"),
        (case("a", "fine"), {}, "run.jsonl:2: this case lacks a valid id, file or status"),
        (case("a"), {"shard": [3, 2]}, "run.jsonl:1: the first line is damaged: shard should be [I, N]"),
        (case("a"), {"planned": "x"}, "planned should be a whole number"),
    ],
)
def test_a_damaged_file_is_named(render, record, head, said):
    done = render([record], header(**head))
    assert done.code == 2
    assert said in done.err


def test_results_are_never_written_over(folder, cli):
    before = (folder / store(folder / "run.jsonl", header(), [case("a")])).read_text()
    assert cli("report", "run.jsonl", "--html", "./run.jsonl").code == 2
    assert cli("report", "run.jsonl", "--html", "cases.yaml").code == 2
    assert cli("report", "run.jsonl", "--html", "x", "--csv", "x").code == 2
    assert (folder / "run.jsonl").read_text() == before


def test_a_file_that_cannot_be_written_is_named(folder, cli):
    store(folder / "run.jsonl", header(), [case("a")])
    for flag in EVERY_FORMAT[::2]:
        done = cli("report", "run.jsonl", flag, "run.jsonl/below")
        assert done.code == 3
        assert done.err.startswith("cannot write run.jsonl/below")
