import re

import pytest
from stored_runs import case, counting, header, store


@pytest.fixture
def compare(folder, cli):
    def compare(old, new, *flags, old_head=None, new_head=None):
        store(folder / "old.jsonl", old_head or header(), old)
        store(folder / "new.jsonl", new_head or header(), new)
        done = cli("report", "new.jsonl", "--against", "old.jsonl", *flags)
        blocks = [block.replace("cases/a.yaml ", "").splitlines() for block in done.out.split("\n\n")]
        return done.code, {heading: [line.strip() for line in lines] for heading, *lines in blocks}

    return compare


def test_changes_of_status(compare):
    moves = {
        "broke": ("pass", "fail"),
        "fixed": ("crash", "pass"),
        "hidden": ("fail", "skip"),
        "worse": ("fail", "crash"),
    }
    moves |= {"same": ("fail", "fail"), "excused": ("pass", "xfail")}
    old, new = ([case(name, pair[side]) for name, pair in moves.items()] for side in (0, 1))
    code, found = compare([*old, case("gone")], [*new, case("added"), case("added-bad", "error")])
    assert code == 1
    assert found["New failures (3)"] == ["broke: pass -> fail", "excused: pass -> xfail", "added-bad: new, error"]
    assert found["Fixed (1)"] == ["fixed: crash -> pass"]
    assert found["No longer judged (1)"] == ["hidden: fail -> skip"]
    assert found["Other changes of status (1)"] == ["worse: fail -> crash"]
    assert found["Cases gone (1)"] == ["gone: was pass"]
    assert found["New cases (1)"] == ["added: new, pass"]


def test_errors_that_grew(compare):
    values = {
        "grew": (0.2, 0.9),
        "from-exact": (0, 0.3),
        "steady": (0.5, 0.55),
        "shrank": (0.5, 0.1),
        "dust": (1e-9, 1e-6),
    }
    old, new = (
        [case(name, value=pair[side]) for name, pair in values.items()]
        + [case("cosine", value=(0.9999, 0.995)[side], limit=0.99, relation=">=")]
        for side in (0, 1)
    )
    code, found = compare(old, new)
    assert code == 0
    assert found["Errors that grew while still passing (3)"] == [
        "grew: out largest 0.2 -> 0.9, now 90% of its limit",
        "cosine: out largest 0.9999 -> 0.995, now 50% of its limit",
        "from-exact: out largest 0 -> 0.3, now 30% of its limit",
    ]
    assert "Errors that grew while still passing (4)" in compare(old, new, "--growth", "1.05")[1]


def test_a_count_that_was_zero_can_grow(compare):
    _, found = compare([case("a", value=0, limit=0, relation="==")], [case("a", value=3, limit=10, relation="<")])
    assert found["Errors that grew while still passing (1)"] == ["a: out largest 0 -> 3, now 30% of its limit"]


def test_a_loosened_standard_hides_nothing(compare, folder):
    def head(digest, rtol, **environment):
        standard = {"name": "team", "params": {"fp16": {"rtol": rtol, "atol": 0}}, "checks": {"largest": "a <= rtol"}}
        return header(standards={digest: standard}, environment=environment)

    old = [case("a", "fail", 2.0), case("b", value=0.5)]
    new = [case(name, value=2.0, limit=10.0, digest="d2") for name in "ab"]
    heads = {"old_head": head("d1", 1.0, cann_version="8.0"), "new_head": head("d2", 10.0, cann_version="8.1")}
    _, found = compare(old, new, "--markdown", "r.md", "--html", "r.html", **heads)
    assert found["Standards that changed (1)"] == ["team: fp16.rtol 1 -> 10, in 2 cases"]
    assert found["Fixed (1)"] == ["a: fail -> pass, under a changed standard"]
    assert found["Errors that grew while still passing (1)"] == ["b: out largest 0.5 -> 2, now 20% of its limit"]
    assert found["Differences of environment (1)"] == ["cann_version 8.0 -> 8.1"]
    assert all("fp16.rtol 1 -" in (folder / name).read_text(encoding="utf-8") for name in ("r.md", "r.html"))


def test_an_element_that_came_nearer_to_a_mismatch_has_grown(compare):
    _, found = compare([counting("a", 0.2)], [counting("a", 0.9)])
    assert found["Errors that grew while still passing (1)"] == [
        "a: out largest (nearest element) 0.2 -> 0.9, now 90% of its limit"
    ]


def test_an_edited_kernel_or_a_flag_is_one_line(folder, write, cli):
    def run(name, *flags):
        cli(
            "cases.yaml", "--import", "one_line_kernel.py", "--device", "cpu", "--in-process", "--results", name, *flags
        )

    def changes(name):
        blocks = cli("report", name, "--against", "first.jsonl").out.split("\n\n")
        return [block for block in blocks if re.match(r".* \(\d+\)\n", block)]

    cases = "{name: a, op: one_line_kernel.twice(x), inputs: {x: [8]}, golden: x * 2}\n---\n"
    write("cases.yaml", cases + "{name: b, op: x + x, inputs: {x: [8]}, golden: x * 2}")
    write("one_line_kernel.py", "def twice(x): return x + x")
    run("first.jsonl")
    run("unguarded.jsonl", "--no-guards")
    assert changes("unguarded.jsonl") == ["Differences of imports and flags (1)\n  only this run has --no-guards"]
    write("one_line_kernel.py", "def twice(x): return 2 * x")
    write("cases.yaml", cases + "{name: b, op: 2 * x, inputs: {x: [8]}, golden: x * 2}")
    run("edited.jsonl")
    assert changes("edited.jsonl") == [
        "Cases whose definition changed (1)\n  cases.yaml b",
        "Differences of imports and flags (1)\n  one_line_kernel.py changed",
    ]


@pytest.mark.parametrize(
    ("fingerprints", "old_flags", "new_flags", "heading", "lines"),
    [
        ("xy", [], ["--no-guards"], "Differences of imports and flags (1)", ["only this run has --no-guards"]),
        ("xy", ["--import", "k.py"], ["--import", "k.py"], "Differences of imports and flags (1)", ["an imported"]),
        ("ay", ["--import", "k.py"], ["--import", "k.py"], "Cases whose definition changed (1)", ["b"]),
        ("xy", [], [], "Cases whose definition changed (2)", ["a", "b"]),
    ],
)
def test_results_that_hold_only_a_fingerprint(compare, fingerprints, old_flags, new_flags, heading, lines):
    old = [case(name, fingerprint=name) for name in "ab"]
    new = [case(name, fingerprint=one) for name, one in zip("ab", fingerprints, strict=True)]
    _, found = compare(old, new, old_head=header(flags=old_flags), new_head=header(flags=new_flags))
    assert [name for name in found if name.endswith(("(1)", "(2)"))] == [heading]
    assert all(line.startswith(start) for line, start in zip(found[heading], lines, strict=True))


def test_a_change_outside_the_case_is_never_left_unsaid(compare):
    old, new = ([case("a", fingerprint=one, definition="same")] for one in "xy")
    assert compare(old, new)[1]["Differences of imports and flags (1)"] == [
        "an aclnn package or a standard changed, for 1 case"
    ]
    old[0]["watched"], new[0]["watched"] = {"libk.so": "1"}, {"libk.so": "2"}
    assert compare(old, new)[1]["Differences of imports and flags (1)"] == ["libk.so changed"]


def test_no_change_is_not_the_same_as_nothing_compared(compare):
    assert compare([case("a")], [case("a")])[1]["No change"] == ["1 case compared"]
    assert "No case in common" in compare([case("a")], [case("a", file="moved/a.yaml")])[1]


def test_an_unfinished_earlier_run_is_noticed(compare):
    code, found = compare([case("a")], [case("a")], old_head=header(planned=2))
    assert code == 1
    assert found["Incomplete"] == ["in the earlier run, old.jsonl is unfinished: it holds 1 case of 2 planned"]


@pytest.mark.parametrize(
    ("standard", "old", "new", "errors", "grew"),
    [
        ("torch", "rtol: 0.01", "rtol: 0.004", (1e-3, 1e-3), False),
        ("torch", "rtol: 0.01", "rtol: 0.005", (1e-3, 4e-3), True),
        ("torch", "rtol: 0.01", "rtol: 0.02", (1e-3, 4e-3), True),
        ("torch", "rtol: 0.01, atol: 1e-5", "rtol: 0.1, atol: 1e-4", (1e-3, 4e-3), True),
        ("torch", "rtol: 0.01, atol: 0.01", "rtol: 0.01, atol: 0", (1e-3, 1e-3), False),
        ("isclose", "rtol: 0.01", "rtol: 0.004", (1e-3, 1e-3), False),
        ("isclose", "rtol: 0.01", "rtol: 0.005", (1e-3, 4e-3), True),
        ("cann-mixed", "rtol: 0.01, share: 0.5", "rtol: 0.004, share: 0.99", (1e-3, 1e-3), False),
        ("cann-mixed", "rtol: 0.01, cap: 0.1", "rtol: 0.01, cap: 0.01", (1e-3, 1e-3), False),
    ],
)
def test_an_edited_standard_is_no_growth_and_hides_none(write, cli, folder, standard, old, new, errors, grew):
    for name, numbers, error in zip(("old", "new"), (old, new), errors, strict=True):
        write("a.yaml", f"{{op: x * {1 + error}, inputs: {{x: [256]}}, golden: x}}")
        flags = ("--standard", f"{{{standard}: {{{numbers}}}}}", "--results", f"{name}.jsonl")
        assert cli("a.yaml", "--device", "cpu", "--in-process", *flags).code == 0
    done = cli("report", "new.jsonl", "--against", "old.jsonl", "--html", "r.html")
    assert "Standards that changed" in done.out
    assert ["Errors that grew" in text for text in (done.out, (folder / "r.html").read_text())] == [grew] * 2, done.out


def test_an_edited_formula_is_no_growth(compare):
    def head(digest, scale):
        return header(standards={digest: {"let": {"a": f"max(error) * {scale}"}, "checks": {"largest": "a <= 1"}}})

    heads = {"old_head": head("d1", 1), "new_head": head("d2", 4)}
    _, found = compare([case("a", value=0.2)], [case("a", value=0.8, digest="d2")], **heads)
    assert [name for name in found if name.endswith("(1)")] == ["Standards that changed (1)"]


def test_cases_that_became_slower(compare, folder):
    times = {  # the median, the spread and the yardstick, in milliseconds, before and after
        "fifty": ((1, 0.1, 1), (50, 5, 1)),
        "twice": ((1, 0.02, 1), (2, 0.04, 1)),
        "scattered": ((1, 0.1, 1), (2, 1, 1)),
        "busy-host": ((1, 0.02, 1), (2, 0.04, 1.8)),
        "quicker": ((50, 5, 1), (1, 0.1, 1)),
    }

    def timed(name, median, spread, yardstick):
        return case(
            name, op_seconds={"median": median / 1e3, "spread": spread / 1e3, "yardstick": yardstick, "count": 21}
        )

    old, new = ([timed(name, *pair[side]) for name, pair in times.items()] for side in (0, 1))
    code, found = compare([*old, case("untimed")], [*new, timed("untimed", 9, 0, 1)], "--html", "page.html")
    listed = ["fifty: 1 ms -> 50 ms, 50.0 times as long", "twice: 1 ms -> 2 ms, 2.0 times as long"]
    assert (code, found["Cases that became slower (2)"]) == (0, listed)
    page = (folder / "page.html").read_text()
    assert "Cases that became slower (2)" in page and "50.0 times as long" in page


def test_a_result_that_is_still_correctly_rounded_has_not_grown(compare, cli, folder):
    def rounded(value):
        record = case("sound", value=value, limit=7.0)
        [output] = record["outputs"]
        output |= {"arithmetic": "rounded", "standards": [{"name": "team", "digest": "d1"}]}
        output["checks"][0]["standard"] = "team"
        return record

    head = header(standards={"d1": {"name": "team", "arithmetic": ["rounded", "wide"]}})
    assert "No change" in compare([rounded(0.1)], [rounded(6.9)], old_head=head, new_head=head)[1]
    assert re.search(r"cases/a.yaml +1 +0%", cli("report", "new.jsonl", "--csv", "r.csv").out)
    assert (folder / "r.csv").read_text().endswith("6.9,<=,7.0,True,0.0\n")
