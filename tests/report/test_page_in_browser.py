import copy
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from stored_runs import awkward, case, counting, header, store, wrong_tail

import runner
from runner.cli import main
from runner.report.files import Reports
from runner.results.jsonl import Results
from runner.spec.ranks import on_rank
from runner.storage import to_json

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=60_000)
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 640}


@pytest.fixture(scope="module")
def tab():
    """One offline page for all the tests, and what it fetched or raised."""
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=CHROMIUM).new_page(offline=True), []
        page.on("request", lambda request: request.url.endswith("/report.html") or events.append(request.url))
        for kind in ("pageerror", "console", "dialog"):
            page.on(kind, lambda event: events.append(str(event)))
        yield page, events


@pytest.fixture
def page(tab):
    page, events = tab
    events.clear()
    page.set_viewport_size(DESKTOP)
    yield page
    assert not events


@pytest.fixture
def visit(page, tmp_path):
    def visit(records, head=None, address=""):
        head = head or header()
        Reports(head, html=tmp_path / "report.html").read(records).write(head)
        page.goto((tmp_path / "report.html").as_uri() + address)

    return visit


@pytest.fixture(scope="module")
def real_run(tmp_path_factory):
    """The header and the records, by name, of a run of page_cases.yaml."""
    path = tmp_path_factory.mktemp("page") / "run.jsonl"
    cases = Path(__file__).with_name("page_cases.yaml")
    assert main([str(cases), "--device", "cpu", "--in-process", "--results", str(path)]) == 1
    results = Results(path)
    named = [record | {"id": record["id"].partition("[")[0]} for record in results]
    return results.header, {record["id"]: record for record in named}


@pytest.fixture
def visit_real(visit, real_run):
    return lambda address="": visit(real_run[1].values(), real_run[0], address)


def open_case(page, name):
    page.locator("#list").get_by_role("link", name=name, exact=True).click()
    expect(page.locator("#detail h2")).to_contain_text(name)
    return page.locator("#detail")


def overflows(page, selector):
    return page.locator(selector).evaluate_all("nodes => nodes.map(node => node.scrollWidth - node.clientWidth)")


def expect_chosen(page, text):
    expect(page.locator("#detail h2")).to_have_text(text)


def expect_listed(page, names):
    expect(page.locator("#list tbody a")).to_have_text(names)


def expect_text(locator, *parts):
    expect(locator).to_contain_text(parts[0])
    text = locator.text_content()
    assert [part for part in parts if part not in text] == []


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def wrong_head():
    """A real verdict on a result in which one index of the second axis is wrong."""
    golden = np.random.default_rng(0).uniform(1, 2, (2, 8, 6, 16))
    actual = golden.astype(np.float16)
    actual[:, 5] += 0.25
    output = json.loads(to_json({"name": "y", **runner.compare(actual, golden, standard="torch").as_record()}))
    return case("attention[dtype=fp16,heads=8,length=6,width=16,causal=false]", "fail", outputs=[output])


def test_a_failure_is_shown_whole(page, visit):
    inputs = {"a": {"shape": [16, 8], "dtype": "bf16", "layout": "transposed"}}
    visit([wrong_tail() | {"call": "pad(a @ b, (0, 3))", "inputs": inputs, "values": {"K": 8}}, wrong_head()])
    detail = page.locator("#detail")
    digest = wrong_tail()["outputs"][0]["digest"]
    expect_text(detail, "last 3 columns", "[7, 33]", f"Held to torch {digest}: rtol 0.001, atol 1e-05")
    expect_text(page.locator(".call"), "pad(a @ b, (0, 3))", "bf16 [16, 8] transposed", "K = 8")
    expect(page.locator("#rerun")).to_have_text("runner 'my cases.yaml' --id 'tail[N=35]'")
    expect(page.locator(".heat i")).to_have_count(16 * 35)
    expect(page.locator('.heat i[title$=" 100% wrong"]')).to_have_count(48)
    expect(page.locator(".histogram i")).to_have_count(11)
    expect(page.locator("#environment")).to_contain_text("switches.hf32")

    page.locator("#list a", has_text="attention").click()
    expect(page.locator(".slice")).to_have_text("y[:, 5, :, :]")
    expect(page.locator(".axes > b")).to_have_text("only 5")


def test_a_real_run_names_its_op_and_dtype_and_reruns_a_pass(page, run_cases, folder):
    text = """
        name: padded
        op: pad(a @ a, (0, 1))
        inputs: {a: {shape: [4, 4], dtype: bf16}}
        golden: pad(a @ a, (0, 1))
    """
    run_cases(text, "--html", "report.html")
    page.goto((folder / "report.html").as_uri())
    expect(page.locator("#rerun")).to_have_text("runner cases.yaml --id padded --device cpu")
    expect_text(page.locator("#detail"), "pad(a @ a, (0, 1))", "bf16 [4, 4]", "Held to derived", "max_deviations 7")
    expect(page.locator("#grid th")).to_have_text(["1 operator", "bf16", "padded"])


def test_every_failing_operator_is_in_view(page, visit):
    dtypes = ("fp16", "bf16", "fp32")
    visit([case(f"{n}{d}", "pass" if d == "fp32" else "fail", op=f"op{n}", dtype=d) for n in range(40) for d in dtypes])
    cells = page.locator("#failing .chip")
    expect(cells).to_have_count(80)
    seen = """cells => cells.filter(cell => {
        const box = cell.getBoundingClientRect();
        return cell.contains(document.elementFromPoint(box.x + box.width / 2, box.bottom - 2));
    }).length"""
    assert cells.evaluate_all(seen) == 80
    page.get_by_role("button", name="op39, bf16: 1 fail").click()
    expect_listed(page, ["39bf16"])


def test_the_address_holds_the_state(page, visit):
    odd = "b[x=1&y=#2 %+中]"
    visit([case("a1", value=0.1), counting(odd, 0.9), counting("b2", 0.3), case("b3", "skip"), case("b4", value=0.6)])
    page.locator("#search").press_sequentially("b ")
    page.get_by_role("button", name="pass 3").click()
    page.get_by_role("button", name="Limit used").click()
    expect_listed(page, [odd, "b4", "b2"])
    expect_text(page.locator("#detail"), "90%nearest element")
    link = page.locator("#list a").first.evaluate("link => link.href")
    page.get_by_role("button", name="Limit used").click()
    page.get_by_role("link", name="b4").click()

    page.reload()
    expect_chosen(page, "pass b4")
    expect_listed(page, ["b2", "b4", odd])
    expect(page.locator("#search")).to_have_value("b ")
    page.go_back()
    expect_chosen(page, "pass b2")
    page.evaluate("history.go(-4)")  # two sorts, the status, and all that was typed
    expect(page.locator("#count")).to_have_text("1 to 5 of 5")
    page.goto(link.replace("case=b", "case=c") + "&sort=constructor&page=9")
    expect_text(page.locator("#detail"), "This run has no case c[x=1")
    page.goto(link)
    expect_chosen(page, f"pass {odd}")


def test_arithmetic_and_warnings_list_their_cases(page, visit):
    records = [case("exact"), case("stepwise"), case("doubted", warnings=[{"code": "vacuous", "message": "all zero"}])]
    records[0]["outputs"][0]["arithmetic"], records[1]["outputs"][0]["arithmetic"] = "rounded", "steps"
    visit(records)
    page.get_by_role("link", name="1 steps").click()
    expect_listed(page, ["stepwise"])
    page.get_by_role("link", name="1 vacuous").click()
    expect_listed(page, ["doubted"])
    expect_text(page.locator("#detail"), "Warning, vacuous: all zero")


def test_variants_are_under_their_case_and_work_by_keyboard(page, visit):
    def variant(base, words, status="pass"):
        return case(f"{base}[plan={words}]", status, 0.1, base=base, variant=words)

    variants = [variant("a", "zero"), variant("a", "huge", "fail"), variant("absent", "tiny")]
    visit([case("b", value=0.9), case("a"), *variants])
    expect_listed(page, ["a", "huge", "b", "tiny"])
    expect_text(page.locator("#detail"), "Variant of a: huge")
    expect_text(page.locator("#list"), "2 variants, 1 failing", "absent")

    press(page, "Tab", "Enter", "ArrowUp", "ArrowRight")
    expect_listed(page, ["a", "huge", "zero", "b", "tiny"])
    press(page, "ArrowDown", "ArrowDown", "Enter")
    expect_chosen(page, "pass a[plan=zero]")
    expect(page.locator("#detail")).to_be_focused()
    press(page, "Escape", "ArrowDown")
    expect_chosen(page, "pass b")
    press(page, "/", "z", "Tab", "Enter")
    expect_listed(page, ["a", "zero"])
    expect(page.get_by_role("button", name="pass 1", pressed=True)).to_be_focused()


def test_a_changed_case_shows_both_results(page, folder, cli):
    old = [case("tail[N=35]", value=0.125), case("same"), case("dropped")]
    store(folder / "old.jsonl", header(imports={"kernels.py": "1"}), old)
    store(folder / "new.jsonl", header(imports={"kernels.py": "2"}), [case("worst", "crash"), wrong_tail(), old[1]])
    cli("report", "new.jsonl", "--against", "old.jsonl", "--html", "report.html")
    page.goto((folder / "report.html").as_uri() + "#q=same")
    expect(page.get_by_text("kernels.py changed")).to_be_visible()
    page.locator("#changes").get_by_role("link", name="tail[N=35]").click()
    earlier, later = page.locator(".side").first, page.locator(".side").last
    expect_text(earlier, "The earlier run pass", "0.125")
    expect_text(later, "This run fail", "last 3 columns")
    left, right = earlier.bounding_box(), later.bounding_box()
    assert left["y"] == right["y"] < DESKTOP["height"]
    assert left["x"] + left["width"] < right["x"]
    expect_listed(page, ["tail[N=35]", "worst"])

    page.get_by_text("Cases gone (1)").click()
    page.get_by_role("link", name="dropped").click()
    expect_text(later, "It does not have this case")


def test_a_phone_needs_no_sideways_scrolling(page, visit):
    page.set_viewport_size(PHONE)
    visit([wrong_head() | {"op": "a_very_long_name_" * 4}, *(case(f"c{i}") for i in range(30))])
    page.locator("#list a", has_text="attention").click()
    expect(page.locator("#detail h2")).to_be_in_viewport()
    assert overflows(page, "html, #rows, #detail") == [0, 0, 0]
    page.get_by_role("button", name="Back to the list").click()
    expect(page.locator("#list [aria-selected]")).to_be_in_viewport()


def test_many_cases_can_be_filtered_and_sorted(page, visit, tmp_path):
    records = [
        case(f"c[{i}]", value=(i * 7919 % 3_000) / 3_000, op=f"op{i % 10}", dtype=("fp16", "bf16", "fp32")[i % 3])
        for i in range(3_000)
    ]
    records[1_245] = case("broken", "crash", op="op5", dtype="fp16", signal="SIGSEGV")
    visit(records)
    count = page.locator("#count")
    expect(count).to_have_text("1 to 100 of 3,000")
    expect(page.locator("#detail")).to_contain_text("SIGSEGV")
    assert (tmp_path / "report.html").stat().st_size < 300_000

    page.locator("#list thead button", has_text="Limit used").click()
    closest = max(records, key=lambda record: (record["outputs"] and record["outputs"][0]["checks"][0]["value"]) or 0)
    expect_chosen(page, f"pass {closest['id']}")
    page.locator("#next").click()
    expect(count).to_have_text("101 to 200 of 3,000")
    page.goto(re.sub("#.*", "#file=cases/a.yaml&case=c[0]", page.url))
    expect(count).to_have_text("2,901 to 3,000 of 3,000")

    page.locator("#operators summary").click()
    expect(page.locator("#grid td button")).to_have_count(30)
    page.locator("#grid button.bad").click()
    expect(count).to_have_text("1 to 100 of 100")
    page.locator("#chips button", has_text="op5, fp16").click()
    page.locator("#search").fill("C[2999]")
    expect_listed(page, ["c[2999]"])


def test_markup_in_a_case_is_shown_and_not_obeyed(page, visit):
    record = awkward()
    visit([record | dict.fromkeys(("call", "description", "base", "variant"), record["id"])])
    for part in ("#detail h2", "#list", "#failing", "#warnings", ".call"):
        expect(page.locator(part)).to_contain_text("</script><img src=x onerror=alert(1)>")
    page.locator("#warnings a").click()
    expect(page.locator("#count")).to_contain_text("for 1 case")
    expect(page.locator("img")).to_have_count(0)


def test_results_of_the_first_release(page, visit):
    stored = Results(Path(__file__).parents[1] / "stored/de9e398/results.jsonl")
    visit(stored, stored.header)
    expect_text(page.locator("#detail"), "a constant factor", "Held to torch a329f7794b4d724f: rtol 0.016")


def test_a_run_of_no_cases(page, visit):
    visit([])
    expect(page.locator("#verdict")).to_have_text("NOTHING JUDGED")
    expect(page.locator("#count")).to_have_text("No case matches")


def test_a_pass_says_what_it_shows(page, visit_real, real_run):
    visit_real()
    expect_text(page.locator("#arithmetic"), "1 steps (steps stored in 16 bits)")
    page.get_by_role("link", name="1 steps").click()
    expect_listed(page, ["stepwise"])
    resolution = real_run[1]["stepwise"]["outputs"][0]["resolution"]
    expect(page.locator(".shows")).to_be_visible()
    expect_text(page.locator(".shows"), "does not show that the kernel works in float32", f"is {100 * resolution:.2g}%")
    expect_text(page.locator("#legend"), "may store its intermediate steps")


def test_passes_are_sorted_by_their_nearness_to_failing(page, visit, real_run):
    head, records = real_run[0], copy.deepcopy([real_run[1][name] for name in ("rounded", "wide", "stepwise")])
    for record, largest in zip(records, (6.9, 6.3, 4.2), strict=True):  # of 7, each in the noise of its own arithmetic
        record["outputs"][0]["checks"][0]["value"] = largest
    visit(records, head, "#sort=limit")
    expect_listed(page, ["stepwise", "wide", "rounded"])
    expect(page.locator("#list .meter")).to_have_text(["60%", "≤ 90%", "0%"])
    expect_text(page.locator("#legend"), "could still pass at steps")

    strict = {digest: standard | {"arithmetic": ["rounded", "wide"]} for digest, standard in head["standards"].items()}
    page.goto("about:blank")
    visit(records[:2], head | {"standards": strict})
    expect(page.locator("#list .meter")).to_have_text(["90%", "0%"])


def test_the_filter_finds_what_a_case_was_judged_by(page, visit_real):
    visit_real()
    found = {"pass steps": "stepwise", "small-value": "whole", "calibrated": "untraced", "tf32 switch": "narrow"}
    for words, name in found.items():
        page.locator("#search").fill(words)
        expect_listed(page, [name])


def test_each_output_shows_the_standard_that_was_applied(page, visit_real):
    visit_real()
    detail = open_case(page, "whole")
    expect_text(detail, "Compared exactly", "small-value")
    assert "rtol" not in detail.text_content()
    expect_text(open_case(page, "tied"), "Compared exactly")
    open_case(page, "untraced").get_by_text("Held to").click()
    expect_text(page.locator(".standard"), "calibrated", "checks one_sided: ", "max_ulps 1.5")


def test_diagnoses_and_the_chip_are_shown(page, visit_real, real_run):
    visit_real()
    for name, kind in {"scaled": "step", "narrow": "switch", "flushed": "chip", "tied": "tie"}.items():
        [text] = [found["text"] for found in real_run[1][name]["outputs"][0]["diagnosis"] if found["kind"] == kind]
        expect(open_case(page, name).locator(".diagnosis", has_text=text.replace("`", ""))).to_be_visible()
    expect(open_case(page, "scaled").locator(".diagnosis code").first).to_have_text("scores")
    expect_text(page.locator("header"), "chip generic")
    expect_text(page.locator("#chip"), real_run[0]["chip"]["digest"], "operands: fp16, bf16; block: 8")


def test_a_pasted_link_brings_its_case_into_view(page, visit):
    visit([case(f"c{n}", "fail", op=f"op{n}") for n in range(150)])
    expect_chosen(page, "fail c0")
    for size, name in ((DESKTOP, "c140"), (PHONE, "c70")):
        page.set_viewport_size(size)
        page.evaluate("scrollTo(0, 0)")
        expect(page.locator("#detail h2")).not_to_be_in_viewport()
        page.goto(f"{page.url.partition('#')[0]}#file=cases/a.yaml&case={name}")
        expect_chosen(page, f"fail {name}")
        expect(page.locator("#detail h2")).to_be_in_viewport()


def test_new_failures_are_marked_and_no_column_is_cut_off(page, folder, cli, real_run):
    head, real = real_run[0] | {"planned": 2}, real_run[1]
    old = wrong_tail()
    store(folder / "old.jsonl", head, [old, real["stepwise"]])
    store(folder / "new.jsonl", head, [old, real["stepwise"] | {"status": "fail", "outputs": wrong_head()["outputs"]}])
    cli("report", "new.jsonl", "--against", "old.jsonl", "--html", "report.html")
    page.goto((folder / "report.html").as_uri())
    expect_listed(page, ["stepwise", old["id"]])
    expect(page.locator("#list .mark")).to_have_text(["new failure", "failed before"])
    expect(page.locator("#failing .mark")).to_have_text(["1 new"])
    expect(page.locator(".side table")).to_have_count(3)
    assert not any(overflows(page, "#rows, #detail, .side .scroll"))


def test_the_variants_of_a_real_plan(page, run_cases, folder):
    text = """
        name: variance
        op: (x * x).mean(-1) - x.mean(-1) ** 2
        inputs: {x: [8, 64]}
        golden: x.var(-1, correction=0)
    """
    records = run_cases(text, "--plan", "stress", "--html", "report.html")
    [base, *variants] = sorted(records, key=lambda record: record.get("order", 0))
    failing = [record["variant"] for record in variants if record["status"] == "fail"]
    page.goto((folder / "report.html").as_uri())
    expect_text(page.locator(".family"), f"{len(variants)} variants, {len(failing)} failing")
    assert failing
    assert sorted(page.locator("#list tbody a").all_text_contents()) == sorted([base["id"], *failing])
    page.locator(".family").click()
    weak = next(record for record in variants if record.get("weak_data"))
    page.get_by_role("link", name=weak["variant"], exact=True).click()
    expect_text(page.locator("#detail"), "a plainly wrong kernel would have passed too", "Variant of variance")


def test_a_crash_in_a_run_that_was_cut_short(page, visit):
    crash = {"message": "the worker was killed", "signal": "SIGSEGV", "phase": "op", "log": "writing past the end"}
    variants = [case(f"dies[{n}]", "crash", base="dies", variant=f"v{n}", order=n, **crash) for n in (2, 1)]
    visit([*variants, case("dies", "crash", **crash), case("slow", "timeout")], header(planned=9))
    expect_text(page.locator("header"), "3 crashed, 1 timed out, 5 not run", "5 of 9 planned cases did not run")
    expect_listed(page, ["dies", "slow"])
    expect_text(page.locator("#detail"), *crash.values())
    page.locator(".family").click()
    expect_listed(page, ["dies", "v1", "v2", "slow"])

    visit([case("sound")], header(planned=9))
    expect(page.locator("#verdict.bad")).to_have_text("INCOMPLETE")


def test_the_operators_of_a_back_end_list_their_samples(page, visit):
    def sample(name, status, **fields):
        return case(name, status, file=f"@aten/{name}", op=name, sample_of=name, dtype="fp16", **fields)

    visit([sample("add", "pass"), sample("erf", "fail"), sample("qr", "error", missing=True, phase="op")])
    expect_text(page.locator("#back-end"), "3 operators: 1 right, 1 wrong, 1 missing")
    page.get_by_text("Missing (1)").click()
    page.locator("#back-end").get_by_role("link", name="qr").click()
    expect_listed(page, ["qr"])
    expect_text(page.locator("#detail"), "The back end lacks this operator")


def test_timed_cases_are_listed_by_the_time_of_one_call(page, folder, cli):
    def timed(name, median, seconds):
        return case(name, seconds=seconds, op_seconds={"median": median, "spread": 0.0, "count": 9, "yardstick": 1.0})

    store(folder / "old.jsonl", header(), [timed("quick", 12e-6, 2), timed("slowed", 1e-3, 1)])
    store(folder / "new.jsonl", header(), [timed("quick", 12e-6, 2), timed("slowed", 4.2e-3, 1)])
    cli("report", "new.jsonl", "--against", "old.jsonl", "--html", "report.html")
    page.goto((folder / "report.html").as_uri())
    page.get_by_role("button", name="One call").click()
    expect(page.locator("#list td:last-child")).to_have_text(["4.2 ms", "12 µs"])
    expect(page.locator("#list td:last-child").first).to_be_visible()
    expect_text(page.locator("#detail"), "slower", "4.2 times as long", "over 9 calls")


def test_the_wrong_rank_comes_first(page, visit):
    outputs = [case("sound")["outputs"][0], wrong_tail()["outputs"][0]]
    outputs = [output | {"name": on_rank("out", rank), "rank": rank} for rank, output in enumerate(outputs)]
    visit([case("all_reduce", "fail", ranks=2, outputs=outputs)])
    names = [f"{status} {re.escape(on_rank('out', rank))}" for status, rank in (("fail", 1), ("pass", 0))]
    expect(page.locator("#detail h3")).to_have_text(list(map(re.compile, names)))
    expect_text(page.locator(".facts"), "ranks2")


def test_a_verified_model_opens_at_its_first_wrong_call(page, visit):
    def call(name, status, value, origin):
        return case(name, status, value, origin=origin)

    calls = [call("gelu", "fail", 2, "layers.0.mlp (model.py:7)"), call("mm", "fail", 900, "head (model.py:9)")]
    visit([*calls, case("custom", "skip", no_golden=True)], address="#q=custom")
    expect_text(page.locator("#detail"), "No definition says what this should give")
    expect_text(page.locator("header"), "The first wrong call: gelu, from layers.0.mlp (model.py:7)", "Incomplete")
    page.locator("#first-wrong a").click()
    expect_listed(page, ["gelu", "mm", "custom"])
    expect_text(page.locator(".facts"), "called fromlayers.0.mlp")
    page.locator("#search").fill("head")
    expect_listed(page, ["mm"])
