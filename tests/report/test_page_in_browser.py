import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from stored_runs import awkward, case, header, wrong_tail

from runner.report.html import write_html

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report offline. The page may fetch nothing, and raise nothing."""
    page, path, events = browser.new_page(offline=True), tmp_path / "report.html", []
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
    for kind in ("pageerror", "console", "dialog"):
        page.on(kind, lambda event: events.append(str(event)))

    def visit(records, head=None):
        write_html(path, head or header(), records)
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert not events


def test_a_failure_is_shown_whole(visit):
    page = visit([case("good"), wrong_tail()])
    detail = page.locator("#detail")
    expect(detail).to_contain_text("last 3 columns")
    expect(detail).to_contain_text("[7, 33]")
    expect(page.locator("#rerun")).to_have_text("runner 'my cases.yaml' --id 'tail[N=35]'")
    expect(page.locator(".heat i")).to_have_count(16 * 35)
    expect(page.locator('.heat i[title$=" 100% wrong"]')).to_have_count(48)
    expect(page.locator(".histogram i")).to_have_count(11)
    expect(page.locator("#environment")).to_contain_text("switches.hf32")
    page.locator("#list tbody tr").first.press("ArrowDown")
    expect(detail.locator("h2")).to_have_text("pass good")


def test_thirty_thousand_cases_can_be_filtered_and_sorted(visit, tmp_path):
    records = [
        case(f"c[{i}]", value=(i * 7919 % 30_000) / 30_000, op=f"op{i % 10}", dtype=("fp16", "bf16", "fp32")[i % 3])
        for i in range(30_000)
    ]
    records[12_345] = case("broken", "crash", op="op5", dtype="fp16", signal="SIGSEGV")
    page = visit(records)
    count, rows, chosen = page.locator("#count"), page.locator("#list tbody tr"), page.locator("#detail h2")
    expect(count).to_have_text("1 to 100 of 30,000")
    expect(page.locator("#detail")).to_contain_text("SIGSEGV")
    expect(page.locator("#grid td button")).to_have_count(30)
    assert (tmp_path / "report.html").stat().st_size < 3_000_000

    page.get_by_role("button", name="Limit used").click()
    closest = max(records, key=lambda record: (record["outputs"] and record["outputs"][0]["checks"][0]["value"]) or 0)
    expect(chosen).to_have_text(f"pass {closest['id']}")
    page.locator("#next").click()
    expect(count).to_have_text("101 to 200 of 30,000")

    page.locator("#grid button.bad").click()
    expect(count).to_have_text("1 to 100 of 1,000")
    page.get_by_role("button", name="crash 1").click()
    expect(rows).to_have_count(1)
    page.get_by_role("button", name="crash 1").click()
    page.get_by_role("button", name="op5, fp16").click()
    page.locator("#search").fill("C[29999]")
    expect(rows).to_have_count(1)
    expect(chosen).to_have_text("pass c[29999]")


def test_markup_in_a_case_is_shown_and_not_obeyed(visit):
    page = visit([awkward()])
    for part in ("#detail h2", "#list", "#grid"):
        expect(page.locator(part)).to_contain_text("</script><img src=x onerror=alert(1)>")
    expect(page.locator("img")).to_have_count(0)


def test_a_run_of_no_cases(visit):
    page = visit([])
    expect(page.locator("#verdict")).to_have_text("NOTHING JUDGED")
    expect(page.locator("#count")).to_have_text("No case matches")
