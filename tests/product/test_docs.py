"""Every YAML example in the manual is run. One that starts with `# fails` must fail."""

import re
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
name_of = {"ids": lambda page: page.name}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


# The examples of native.md need C code, so tests/native runs them.
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml") and page.stem != "native"], **name_of)
def test_the_examples_run(page, write, cli, records):
    imports, cases = [], []
    for text in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", text):
            imports += ["--import", write(named[1], text)]
    for number, text in enumerate(blocks(page, "yaml")):
        if "op" in next(yaml.safe_load_all(text)):
            cases.append(write(f"example-{number}.yaml", text))
        elif named := re.match(r"# (goldens/[\w-]+\.yaml)", text):
            write(named[1], text)
        else:
            named = re.match(r"# (standards/[\w-]+\.yaml)", text)
            path = write(named[1] if named else f"standards/example-{number}.yaml", text)
            cases.append(write(f"use-{number}.yaml", f"op: x + 0\ndtype: fp16\ninputs: {{x: [9]}}\nstandard: {path}"))
    for path in cases:
        text = path.read_text()
        place = imports if any(f"{module.stem}." in text for module in imports[1::2]) else ["--in-process"]
        done = cli(path, "--device", "cpu", "--results", "results.jsonl", *place)
        due = 1 if text.startswith("# fails") else 5 if re.search(r"torch_npu|FRACTAL|device: npu", text) else 0
        assert done.code == due, f"{text}\n{done.said}"
        assert ("fail" in {record["status"] for record in records()}) == (due == 1)


@pytest.mark.parametrize("page", PAGES, **name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text()
