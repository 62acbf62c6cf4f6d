import subprocess
import sys

import pytest

from runner.cli import COMMANDS, parse


def test_settings_are_relative_to_their_file_and_flags_win(write, folder, monkeypatch):
    write("team/pyproject.toml", """
        [tool.runner]
        imports = ["kernels.py", "json"]
        standards = "tolerances"
        standard = "torch"
        goldens = "formulas"
        map = "torch_npu=port"
        jobs = 3
        seed = 4
        dump-all = true
    """)  # fmt: skip
    write("team/inner/pyproject.toml", "[project]\nname = 'other'")
    monkeypatch.chdir(folder / "team/inner")
    args = parse(["a.yaml", "--seed", "0", "--import", "more.py", "--standard", "exact"])[1]
    assert (args.imports, args.standards) == (["more.py", "../kernels.py", "json"], ["../tolerances"])
    assert (args.goldens, args.map) == (["../formulas"], ["torch_npu=port"])
    assert (args.standard, args.jobs, args.seed, args.dump_all) == (["exact"], 3, 0, True)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("devise = 'cpu'", "pyproject.toml:2: [tool.runner] has no key 'devise'; did you mean 'device'?"),
        ("jobs = 'many'", "pyproject.toml:2: [tool.runner] jobs takes a whole number"),
        ("deny = ['vacous']", "pyproject.toml:2: [tool.runner] deny: no warning has the code 'vacous'; did you mean"),
        ("jobs = 0", "above 0"),
        ("imports = [1]", "list of texts"),
        ("jobs = ", "not valid TOML"),
    ],
)
def test_a_mistake_names_its_place(write, cli, line, words):
    write("pyproject.toml", f"[tool.runner]\n{line}\n")
    done = cli("list", "a.yaml")
    assert (done.code, words in done.err) == (2, True), done.err


def test_deny_and_watch_add_to_the_teams_settings(write, folder, monkeypatch):
    write("pyproject.toml", "[tool.runner]\ndeny = ['vacuous', 'xfail']\nwatch = 'build'")
    monkeypatch.chdir(write("inner/a.yaml", "").parent)
    args = parse(["a.yaml", "--deny", "empty,same-file", "--watch", "more"])[1]
    assert (args.deny, args.watch) == (["empty", "same-file", "vacuous", "xfail"], ["more", "../build"])
    for words in (["replay", "dumps"], ["judge", "dumps"], ["compare", "a.npy", "b.npy"]):
        assert parse(words)[1].deny == ["vacuous", "xfail"]


def test_help_imports_no_torch(write):
    write("torch.py", "raise SystemExit('torch was imported')")
    write("ask.py", """
        import sys
        from runner.cli import main

        for command in sys.argv[1:]:
            try:
                main([command, "--help"])
            except SystemExit as stop:
                assert stop.code == 0, stop.code
    """)  # fmt: skip
    done = subprocess.run([sys.executable, "ask.py", *COMMANDS], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr, done.stdout.count("usage: runner")) == (0, "", len(COMMANDS))
