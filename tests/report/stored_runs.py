"""Records for the reports' tests."""

import json

import numpy as np

import runner
from runner.storage import to_json

AWKWARD = "</script><img src=x onerror=alert(1)> ]]> \"'` | =1+1 \x1b[2J\x00 \ud800 中文\n::error::made up\n##[error]"


def header(**fields):
    environment = {"device": "cpu", "soc": "x86_64", "torch_version": "2.13.0", "seed": 0, "switches": {"hf32": False}}
    return {"type": "run", "version": 1, "environment": environment | fields.pop("environment", {}), **fields}


def case(name, status="pass", value=0.5, limit=1.0, digest="d1", relation="<=", **fields):
    check = {"name": "largest", "value": value, "limit": limit, "passed": status == "pass", "relation": relation}
    output = {"name": "out", "standard": "team", "digest": digest, "passed": status == "pass", "checks": [check]}
    outputs = [output] if status in ("pass", "fail") else []
    named = {"type": "case", "id": name, "file": "cases/a.yaml", "line": 3, "status": status}
    return named | {"message": "", "warnings": [], "outputs": outputs} | fields


def counting(name, closest):
    """A pass under a standard that counts mismatches."""
    record = case(name, value=0, limit=0, relation="==")
    record["outputs"][0]["checks"][0]["closest"] = closest
    return record


def wrong_tail():
    """A real verdict on a result whose last three columns are wrong."""
    golden = np.random.default_rng(0).uniform(1, 2, (16, 35))
    actual = golden.astype(np.float16)
    actual[:, 32:] += 0.25
    actual[7, 33] = 9
    verdict = runner.compare(actual, golden, standard="torch")
    output = json.loads(to_json({"name": "y", **verdict.as_record()}))
    rerun = ["runner", "my cases.yaml", "--id", "tail[N=35]"]
    return case("tail[N=35]", "fail", message=f"y: {verdict.message}", outputs=[output], rerun=rerun)


def awkward():
    record = case(AWKWARD, "fail", "nan", "inf", file=AWKWARD, rerun=["runner", "--id", AWKWARD.replace("\0", "")])
    record["outputs"][0] |= {"name": AWKWARD, "diagnosis": [{"text": AWKWARD}]}
    record["warnings"] = [{"code": AWKWARD, "message": AWKWARD}]
    return record | dict.fromkeys(("message", "op", "dtype", "log", "dump"), AWKWARD)


def store(path, head, records):
    path.write_text("".join(to_json(line) + "\n" for line in (head, *records)))
    return path.name
