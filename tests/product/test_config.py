import pytest

from runner.cli import COMMANDS, parse


def test_settings_are_relative_to_their_file_and_flags_win(write, folder, monkeypatch):
    write("team/pyproject.toml", """
        [tool.runner]
        imports = ["kernels.py", "json"]
        standards = "tolerances"
        standard = "torch"
        jobs = 3
        seed = 4
        dump-all = true
    """)  # fmt: skip
    write("team/inner/pyproject.toml", "[project]\nname = 'other'")
    monkeypatch.chdir(folder / "team/inner")
    args = parse(["a.yaml", "--seed", "0", "--import", "more.py", "--standard", "exact"])[1]
    assert (args.imports, args.standards) == (["more.py", "../kernels.py", "json"], ["../tolerances"])
    assert (args.standard, args.jobs, args.seed, args.dump_all) == (["exact"], 3, 0, True)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("devise = 'cpu'", "pyproject.toml:2: [tool.runner] has no key 'devise'; did you mean 'device'?"),
        ("jobs = 'many'", "pyproject.toml:2: [tool.runner] jobs takes a whole number"),
        ("jobs = 0", "above 0"),
        ("imports = [1]", "list of texts"),
        ("jobs = ", "not valid TOML"),
    ],
)
def test_a_mistake_names_its_place(write, cli, line, words):
    write("pyproject.toml", f"[tool.runner]\n{line}\n")
    done = cli("list", "a.yaml")
    assert (done.code, words in done.err) == (2, True), done.err


def test_help_imports_no_torch(write, shell):
    write("torch.py", "raise SystemExit('torch was imported')")
    for command in COMMANDS:
        done = shell(command, "--help")
        assert (done.code, done.err) == (0, "")
