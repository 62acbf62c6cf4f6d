"""The manual is true: its examples run, its links lead somewhere, and its tables agree with the product.

Each page is followed from top to bottom in a folder of its own, as a reader would follow it:

- A block whose first line is a comment that names a file is saved there. Any other case is saved under the first name
  that a later command asks for; if none does, it is run by itself. One that starts with `# fails` must fail.
- A command must exit with 0, or as its comment says. In a `console` block it must instead print the lines shown, but
  for their figures.
- The CPU stands in for every device, and the folder of cases for `@aten`, which takes minutes.
- The page on Triton is followed only where Triton is installed.

A command that is only mentioned in a sentence is not run, but its flags, its set of cases or its script must exist.
"""

import importlib.util
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import warm_start
import yaml

from runner.cli import COMMANDS
from runner.results.warning_codes import UNCHECKED, WarningCode

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
name_of = {"ids": lambda page: page.name}

SETTING_UP = ("make", "pip", "source")  # the tests themselves run after these
# A whole acceptance run takes minutes, so it is filtered, and then certifies nothing.
CUT_DOWN = {"--plan cann-l0": "-k 'seed=0, or mismatched'", "--certificate": "# exits 1"}
SOFTMAX = "op: softmax(x, -1)\ndtype: [fp16, bf16]\ninputs: {x: [4, 33]}\n"


def dumped_tensors(write):
    golden = np.random.default_rng(0).normal(size=(100, 60))
    result = golden.astype(np.float16)
    np.save("golden.npy", golden)
    np.save("out.npy", result)
    result.tofile("out.bin")
    result.tofile("x.bin")
    torch.from_numpy(result).softmax(-1).numpy().tofile("result.bin")
    np.concatenate([np.zeros(16, np.float16), np.pad(result, ((0, 0), (0, 4))).ravel()]).tofile("buffer.bin")


def other_tools_cases(write):
    tensor = {"name": "", "type": "tensor", "dtype": "fp16", "shape": [3, 5], "range_values": [-4, 4]}
    write("atk.json", json.dumps([{"id": 0, "name": "torch.add", "api_type": "function", "inputs": [tensor] * 2}]))
    columns = "testcase_name,op_name,input_shapes,input_dtypes,output_dtypes"
    write("kernel.csv", f"""{columns}\nsmall,square,"((4,6),)","('float16',)","('float16',)"\n""")


def flashinfer_definition(write):
    tensor = {"shape": ["rows", "hidden"], "dtype": "bfloat16"}
    axes = {"rows": {"type": "var"}, "hidden": {"type": "const", "value": 64}}
    reference = "def run(x):\n    return x.float().softmax(-1).to(x.dtype)"
    definition = {"axes": axes, "inputs": {"x": tensor}, "outputs": {"output": tensor}, "reference": reference}
    write("definitions/softmax_h64.json", json.dumps(definition))
    write("workloads/softmax_h64.jsonl", json.dumps({"workload": {"axes": {"rows": 9}}}))


def built_kernels(write):
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    Path("build").mkdir()
    for target in (["build/add"], ["build/libkernels.so", "-shared", "-fPIC"]):
        subprocess.run(["gcc", ROOT / "tests/native/c/kernels.c", "-o", *target], check=True)


def quickly_compiled_case(write):
    write("cases/softmax.yaml", SOFTMAX + "mode: [eager, compile]\ncompile: {backend: aot_eager}\n")


def installed_triton(write):
    if not importlib.util.find_spec("triton"):
        pytest.skip("Triton is not installed")


def small_model(write):
    write("model.py", "import torch\ntorch.manual_seed(0)\ntorch.randn(8, 33).softmax(-1)\n")


# What a page takes its reader to have, besides a folder of cases.
BELONGINGS = {
    "back-ends": quickly_compiled_case,
    "capture": small_model,
    "compare": dumped_tensors,
    "definitions": lambda write: write(
        "my_port.py", "def npu_fast_gelu(x):\n    return (x.float() * (1.702 * x.float()).sigmoid()).to(x.dtype)\n"
    ),
    "generated": flashinfer_definition,
    "importing": other_tools_cases,
    "native": built_kernels,
    "triton": installed_triton,
    "verify": small_model,
}


def without_figures(line):
    return re.sub(r"-?\d(,?[\d.])*(e[-+]\d+)?", "0", " ".join(line.split()))


class Reader:
    """Does what each kind of block tells a reader to do."""

    def __init__(self, write, cli, records):
        self.write, self.cli, self.records = write, cli, records
        self.imports = []
        self.unsaved = None  # the latest YAML that has no name yet

    def yaml(self, text):
        self.finish()
        named = re.match(r"# ([\w/-]+\.yaml)\n", text)
        if not named:
            self.unsaved = text
            return
        path = self.write(named[1], text)
        if path.parent.name == "standards":
            self.use_standard(path)

    def python(self, text):
        if named := re.match(r"# (\w+\.py)\n", text):
            self.imports.append(self.write(named[1], text))
        else:
            torch.manual_seed(0)
            exec(text, {})

    def toml(self, text):
        self.write("pyproject.toml", text)
        self.command("runner list cases")

    def text(self, text):
        assert not re.search(r"^runner ", text, re.MULTILINE), "a command belongs in a `sh` block"
        self.console(text)

    def sh(self, text):
        for line in text.splitlines():
            self.command(line)

    def console(self, text):
        for session in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            line, *shown = session.splitlines()
            printed = self.command(line, any_code=True)
            lines = map(without_figures, printed.splitlines())
            for wanted in shown:  # each search goes on from the last, so the order counts
                assert wanted.strip() == "..." or without_figures(wanted) in lines, f"{wanted}\nis not in\n{printed}"

    def command(self, line, any_code=False):
        for flag, more in CUT_DOWN.items():
            if flag in line:
                line = f"{line.partition('#')[0]} {more}"
        line = re.sub(r"@aten[^\s']*", "cases", line)
        program, *words = shlex.split(re.sub(r"--device \S+", "--device cpu", line), comments=True)
        if program in SETTING_UP:
            return ""
        words = [sys.executable if word == "python" else word for word in words]
        for before, word in zip(["", *words], words, strict=False):
            if word.endswith(".yaml") and before != "-o" and self.unsaved and not Path(word).exists():
                self.write(word, self.unsaved)
                self.unsaved = None
        due = 0
        if stated := re.search(r"#.*exits (\d)", line):
            due = int(stated[1])
        elif words[0].endswith(".yaml") and Path(words[0]).read_text().startswith("# fails"):
            due = 1
        if program == "runner":
            done = self.cli(*words)
            code, printed = done.code, done.said
        else:
            assert program == "pytest", f"nothing runs this command: {line}"
            done = subprocess.run([*warm_start.arguments(program), *words], capture_output=True, text=True)
            code, printed = done.returncode, done.stdout + done.stderr
        assert any_code or code == due, f"{line}\n{printed}"
        return printed

    def finish(self):
        text, self.unsaved = self.unsaved, None
        if text and {"op", "program"} & set(next(yaml.safe_load_all(text))):
            self.run_case(text)
        elif text:
            self.use_standard(self.write("standards/example.yaml", text))

    def use_standard(self, path):
        self.run_case(f"op: x + 0\ndtype: fp16\ninputs: {{x: [9]}}\nstandard: {path}")

    def run_case(self, text):
        imports = [f"--import={module}" for module in self.imports if f"{module.stem}." in text]
        flags = ["--device", "cpu", "--results", "results.jsonl", *(imports or ["--in-process"])]
        done = self.cli(self.write("example.yaml", text), *flags)
        due = "pass"
        if text.startswith("# fails"):
            due = "fail"
        elif re.search(r"torch_npu\.|aclnn\.", text):  # tests/native runs the aclnn example on its pretend CANN
            due = "skip"
        assert done.code == {"pass": 0, "fail": 1, "skip": 5}[due], f"{text}\n{done.said}"
        assert due in {record["status"] for record in self.records()}


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], **name_of)
def test_the_examples_run(page, write, cli, records, monkeypatch):
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
    write("cases/softmax.yaml", SOFTMAX)
    if page.stem in BELONGINGS:
        BELONGINGS[page.stem](write)
    reader = Reader(write, cli, records)
    for language, text in BLOCK.findall(page.read_text()):
        getattr(reader, language or "text")(text)
    reader.finish()


@pytest.mark.parametrize("page", PAGES, **name_of)
def test_the_commands_in_sentences_exist(page, cli):
    prose = BLOCK.sub("", page.read_text())
    for script in re.findall(r"`python ([\w.]+/[^\s`]+)", prose):
        assert (ROOT / script).is_file() or (ROOT / script / "__main__.py").is_file()
    for target in re.findall(r"`make ([\w-]+)`", prose):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()
    for line in re.findall(r"`runner ([^`]+)`", prose):
        first, *rest = line.partition(" -- ")[0].split()
        assert first in (*COMMANDS, "@aten", "--help") or (ROOT / "cases" / first.removeprefix("@")).is_dir(), line
        usage = cli(first if first in COMMANDS else "run", "--help").out
        assert {word for word in rest if word.startswith("-")} <= set(re.findall(r"-[\w-]+", usage)), line


def test_the_worked_example_has_the_numbers_of_a_real_run(write, cli, records, folder):
    page = (ROOT / "docs/derived.md").read_text()
    write("muladd.yaml", BLOCK.search(page)[2])
    cli("muladd.yaml", "--device=cpu", "--in-process", "--results=results.jsonl", "--dump=dumps", "--dump-all")
    [dump] = [np.load(path) for path in folder.glob("dumps/*factor=1-*.npz")]
    manifest = json.loads(bytes(dump["manifest"]))
    [output], index = manifest["outputs"], int(re.search(r"element (\d+) of", page)[1])

    def element(tensor):
        return float(dump[tensor["key"]].view(tensor["dtype"].replace("fp", "float"))[index])

    a, b, c = (element(manifest["inputs"][name]["values"]) for name in "abc")
    golden, actual, noise = map(
        element, (output["golden"], output["actual"], output["noise"]["under"]["steps"]["whole"])
    )
    numbers = (a * b, float(np.float16(a * b)), c, golden, actual, abs(actual - golden), noise)
    assert re.findall(r"\| (-?0\.\d{6}) \|", page) == [f"{number:.6f}" for number in numbers]
    sound, faulty = ({check["name"]: check["value"] for check in case["outputs"][0]["checks"]} for case in records())
    assert re.findall(r"is off by ([\d.]+) deviations", page) == [f"{case['largest']:.1f}" for case in (sound, faulty)]
    assert f"is {faulty['shape']:.0f} deviations strong" in page


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, **name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    assert page.name == "README.md" or f"({page.relative_to(ROOT)})" in PAGES[0].read_text()


def named_in_table(page, heading):
    """The names in the first column of the first table whose header starts so."""
    text = (ROOT / "docs" / page).read_text()
    rows = text[text.index(f"\n| {heading} |") :].strip().split("\n\n")[0].splitlines()[2:]
    return {name for row in rows for name in re.findall(r"`([^`]+)`", row.split("|")[1])}


def test_the_tables_agree_with_the_product():
    assert named_in_table("running.md", "Code") == set(UNCHECKED)
    assert named_in_table("running.md", "Warning") == set(WarningCode) - set(UNCHECKED)
    assert named_in_table("cases.md", "Set") == {path.name for path in ROOT.glob("cases/*/")} | {"aten"}
    schema = json.loads((ROOT / "schemas/standard.schema.json").read_text())
    assert named_in_table("formulas.md", "Key") == set(schema["properties"])
    packages = {path.parent.name for path in ROOT.glob("runner/*/__init__.py")}
    assert packages <= named_in_table("architecture.md", "Package")


def test_the_table_of_standards_is_made_from_their_files():
    paths = sorted(ROOT.glob("standards/*.yaml"), key=lambda path: path.stem)
    descriptions = {path.stem: yaml.safe_load(path.read_text())["description"] for path in paths}
    table = "".join(f"| `{name}` | {text.replace('|', '&#124;')} |\n" for name, text in descriptions.items())
    assert f"|---|---|\n{table}\n" in (ROOT / "docs/standards.md").read_text(), f"the rows should be:\n{table}"
