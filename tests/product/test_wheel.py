import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_built_wheel_runs_a_bundled_case_from_another_folder(folder):
    def python(*words, **options):
        return subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True, text=True, **options)

    python("-m", "build", "--no-isolation", "--outdir", folder / "dist", ROOT)  # the wheel is built from the sdist
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", "site", *folder.glob("dist/*.whl"))
    variables = os.environ | {"PYTHONPATH": str(folder / "site")}
    done = python("site/bin/runner", "@matmul/basic.yaml", "--device", "cpu", "--html", "page.html", env=variables)
    assert "site/runner/_data/cases/matmul/basic.yaml" in done.stdout
    assert "PASSED" in done.stdout
    assert (folder / "page.html").stat().st_size
    defined = "@scans/selective_scan.yaml", "--plan", "stress", "-k", "by-chunks and bf16 and T=15 and variant=x-tiny"
    assert "PASSED: 1 passed" in python("site/bin/runner", *defined, "--device", "cpu", env=variables).stdout
