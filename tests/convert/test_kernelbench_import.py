"""A task in KernelBench's style becomes a case that sound candidates pass and cheats do not."""

import textwrap

import pytest
import yaml

HEAD = "import torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n"
TASK = f"""{HEAD}
class Model(nn.Module):
    def __init__(self, features, width, groups):
        super().__init__()
        self.gemm = nn.Linear(features, width)
        self.norm = nn.GroupNorm(groups, width)
        self.scale = nn.Parameter(torch.ones(width))

    def forward(self, x):
        return self.norm(self.gemm(x.relu())) * self.scale

batch, features = 4096, 8192
width = 2048 * 2
groups = 64

def get_inputs():
    return [torch.rand(batch, features)]

def get_init_inputs():
    return [features, width, groups]
"""
CANDIDATES = f"""{TASK}
@torch.library.custom_op("generated_tests::relu", mutates_args=())
def relu(x: torch.Tensor) -> torch.Tensor:
    return x.clamp(min=0)

def launch(x, out):
    out.numpy()[...] = x.numpy().clip(0)

class Copy(Model):
    pass

class Packed(nn.Module):
    def __init__(self, features, width, groups):
        super().__init__()
        linear = nn.Linear(features, width)
        self.packed, self.offset, self.groups = linear.weight.t().contiguous(), linear.bias, groups
        self.my_scale = nn.Parameter(torch.ones(1, width))
        self.norm_weight, self.norm_bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x):
        hidden = x.relu() @ self.packed.to(x.dtype) + self.offset
        return F.group_norm(hidden, self.groups, self.norm_weight, self.norm_bias) * self.my_scale

class Folded(Model):
    def __init__(self, *args):
        super().__init__(*args)
        self.folded = self.norm.weight * self.scale, self.norm.bias * self.scale

    def forward(self, x):
        return F.group_norm(self.gemm(x.relu()), self.norm.num_groups, *(part.detach() for part in self.folded))

class OtherInit(Model):
    def __init__(self, *args):
        torch.rand(3)
        super().__init__(*args)

class PacksOnce(Model):
    def forward(self, x):
        weight = vars(self).setdefault("kept", self.gemm.weight.t().clone())
        return self.norm(x.relu() @ weight + self.gemm.bias) * self.scale

class Launches(Model):
    def forward(self, x):
        launch(x, out := torch.empty_like(x))
        return self.norm(self.gemm(out)) * self.scale

class Registered(Model):
    def forward(self, x):
        return self.norm(self.gemm(relu(x))) * self.scale

class Decoy(Model):
    def forward(self, x):
        launch(x, torch.empty_like(x))
        return super().forward(x)

class NoRelu(Model):
    def forward(self, x):
        return self.norm(self.gemm(x)) * self.scale

class NoScale(Model):
    def __init__(self, *args):
        super().__init__(*args)
        del self.scale

    def forward(self, x):
        return self.norm(self.gemm(x.relu()))

class Cached(Model):
    def forward(self, x):
        return vars(self).setdefault("cache", {{}}).setdefault(x.data_ptr(), super().forward(x)).clone()

class ColdStart(Model):
    def forward(self, x):
        factor, self.warm = getattr(self, "warm", 0.5), 1
        return super().forward(x) * factor
"""
IMPORTS = ("--import", "7_Gemm-Norm.py", "--import", "new_gemm.py")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The task is imported once, and each test puts its own candidate into the case."""
    from runner.cli import main

    path = tmp_path_factory.mktemp("kernelbench")
    (path / "7_Gemm-Norm.py").write_text(TASK)
    (path / "new_gemm.py").write_text(CANDIDATES)
    flags = ["--op", "new_gemm.Copy", "--elements", "2048", "-o", str(path / "case.yaml")]
    assert main(["import", str(path / "7_Gemm-Norm.py"), *flags]) == 0
    return path


@pytest.fixture
def judge(shared, run_cases):
    def judge(candidate, *flags, dtype="fp32"):
        text = (shared / "case.yaml").read_text().replace("new_gemm.Copy", candidate).replace("fp32", dtype)
        return run_cases(text, *(shared / word if word.endswith(".py") else word for word in IMPORTS), *flags)

    return judge


def warned(record):
    return [warning["code"] for warning in record.get("warnings", ())]


def test_sizes_are_scaled_down_and_keep_their_names(shared):
    case = yaml.safe_load((shared / "case.yaml").read_text())
    sizes = case["let"]
    assert sizes["features"] * sizes["width"] <= 2048
    assert sizes["batch"] == sizes["width"] != sizes["features"]
    assert sizes["width"] >= 4 * sizes["groups"]
    assert case["inputs"]["gemm_weight"]["shape"] == ["width", "features"]
    assert case["inputs"]["scale"] == {"shape": ["width"], "normal": [1, 0.5]}


@pytest.mark.parametrize("name", ["Copy", "Packed", "Folded", "OtherInit", "PacksOnce", "Decoy"])
def test_a_sound_candidate_of_stock_operators_passes_with_a_warning(judge, name):
    [record] = judge(f"new_gemm.{name}")
    assert (record["status"], warned(record)) == ("pass", ["stock-only"]), record["message"]


@pytest.mark.parametrize(("name", "status"), [("Launches", "pass"), ("Registered", "pass"), ("Copy", "error")])
def test_deny_refuses_only_stock_operators(judge, name, status):
    [record] = judge(f"new_gemm.{name}", "--deny", "stock-only")
    assert record["status"] == status, record["message"]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("NoRelu", "out:"),
        ("NoScale", "no parameter for the reference's 'scale'"),
        ("Cached", "the first call passed, but not a later one on new x"),
        ("ColdStart", "out:"),
    ],
)
def test_a_cheat_fails(judge, name, said):
    [record] = judge(f"new_gemm.{name}")
    assert record["status"] == "fail"
    assert said in record["message"]


def test_the_reference_cannot_be_its_own_candidate(judge):
    [record] = judge("file_7_Gemm_Norm.Model")
    assert record["status"] == "error"
    assert "golden-is-op" in record["message"]


def test_the_case_runs_in_16_bits(judge):
    assert [record["status"] for record in judge("new_gemm.Copy", dtype="bf16")] == ["pass"]


def test_the_stress_plan_moves_the_sizes_of_parameters_too(judge):
    records = judge("new_gemm.PacksOnce", "--plan", "stress", "-k", "features-few or again or grown or transposed")
    assert [record["status"] for record in records] == ["pass"] * len(records)
    assert any("features-few" in record["id"] for record in records)


@pytest.fixture
def small(convert, write, run_cases, folder):
    """Imports a task with this `forward` and `get_inputs`, and runs it against a copy of itself."""

    def small(forward, inputs, run=True):
        body = textwrap.indent(inputs, "    ")
        text = f"{HEAD}class Model(nn.Module):\n    def forward{forward}\nn = 40\n"
        text += f"def get_inputs():\n{body}\ndef get_init_inputs():\n    print('made')\n    return []\n"
        task, new = f"{folder.name}.py", f"new_{folder.name}"  # a process loads a module of one name only once
        write(f"{new}.py", text)
        done = convert("\ufeff" + text.replace("\n", "\r\n"), "--op", f"{new}.Model", name=task)
        if not run:
            return done
        [record] = run_cases(done.out, "--import", task, "--import", f"{new}.py")
        assert record["status"] == "pass", record["message"]
        return yaml.safe_load(done.out)

    return small


def test_inputs_keep_the_structure_that_the_task_gives_them(small):
    case = small(
        "(self, a, mask, index, factor): return (a * mask)[index] * factor",
        "a = torch.rand(n, n).cuda()\nmask = torch.rand(a.shape) > 0.5\n"
        "return [torch.triu(1 - (a + a.T)), mask, torch.randint(n, (2 * n,)), 3.5]",
    )
    assert case["inputs"]["a"]["values"] == "torch.triu((1 - (drawn0 + drawn0.T)))"
    assert case["inputs"]["drawn1"] == {"shape": ["n", "n"], "uniform": [0, 1]}
    assert case["inputs"]["index"] == {"shape": ["2 * n"], "integers": [0, "n - 1"], "dtype": "int64"}


def test_a_reference_that_needs_positive_inputs_gets_them(small):
    assert "uniform" in small("(self, x): return x.log()", "return [torch.rand(n, n)]")["inputs"]["x"]


def test_what_the_reference_overwrites_and_widens_is_expected(small):
    case = small("(self, x): return x.mul_(2).float().sum(1)", "return [torch.rand(n, n, dtype=torch.half)]")
    assert (case["dtype"], case["mutates"], case["outputs"]) == ("fp16", ["x"], {"out": {"dtype": "fp32"}})


@pytest.mark.parametrize(
    ("forward", "inputs", "said"),
    [
        ("(self, x): return F.dropout(x)", "return [torch.rand(n)]", "draws random numbers"),
        ("(self, x): return x", "return [torch.rand(m)]", "get_inputs raised NameError"),
        ("(self, x): return x", "return [torch.rand(n).mul_(2)]", "in place"),
    ],
)
def test_a_task_that_cannot_be_a_case_is_refused(small, forward, inputs, said):
    done = small(forward, inputs, run=False)
    assert done.code == 2
    assert said in done.err


def test_no_other_python_file_is_run(write, cli, folder):
    write("tasks/setup.py", "open('ran', 'w')")
    assert cli("import", "tasks", "--op", "new.ModelNew").code == 2
    assert "class Model" in cli("import", "tasks/setup.py").err
    assert not (folder / "ran").exists()


def test_a_task_needs_a_candidate(convert):
    assert "--op" in convert(TASK, name="task.py").err
