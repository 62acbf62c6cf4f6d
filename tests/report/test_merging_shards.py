import pytest
from stored_runs import case, header, store


@pytest.fixture
def shard(folder):
    def shard(number, records=None, name=None, **fields):
        records = [case(f"s{number}c{i}") for i in range(2)] if records is None else records
        head = header(**{"shard": [number, 3], "planned": 2, "total": 6, "suite": "abc", **fields})
        return store(folder / (name or f"part{number}.jsonl"), head, records)

    return shard


def test_whole_shards_make_one_run(shard, cli, records):
    parts = [shard(3, environment={"soc": "aarch64", "threads": 4}), shard(1), shard(2)]
    done = cli("report", *parts, "--results", "merged")
    assert done.code == 0
    assert "device: cpu (aarch64 | x86_64)" in done.out
    assert done.out.endswith("PASSED: 6 passed\n")
    assert len(records("merged")) == 6
    assert [cli("report", given).code for given in ("merged", ".", "part*.jsonl")] == [0, 0, 0]


def test_the_shards_of_a_real_run(write, cli):
    write("c.yaml", "{op: x + x, golden: 2 * x, dtype: fp16, matrix: {N: [1, 2, 3, 4, 5]}, inputs: {x: [N]}}")
    for number in (1, 2):
        cli("c.yaml", "--device", "cpu", "--in-process", "--shard", f"{number}/2", "--results", f"parts/{number}.jsonl")
    assert cli("report", "parts").out.endswith("PASSED: 5 passed\n")
    assert "missing shard 1/2" in cli("report", "parts/2.jsonl").out


def test_a_missing_shard_is_noticed_and_stays_so(shard, cli):
    for done in (cli("report", shard(1), shard(3), "--results", "merged"), cli("report", "merged")):
        assert done.code == 1
        assert "missing shard 2/3" in done.out
        assert done.out.endswith("INCOMPLETE: 4 passed, 2 not run\n")


def test_a_missing_shard_is_noticed_though_it_had_no_case(shard, cli):
    assert cli("report", shard(1, total=4), shard(2, total=4)).code == 1
    assert cli("report", "part1.jsonl", "part2.jsonl", shard(3, [], planned=0, total=4)).code == 0


def test_a_repeated_shard_hides_no_failure(shard, cli):
    again = shard(2, [case("s2c0", "fail"), case("s2c1")], "again.jsonl")
    for order in ((shard(2), again), (again, shard(2))):
        done = cli("report", shard(1), shard(3), *order)
        assert "shard 2 is given twice" in done.out
        assert done.out.endswith("FAILED: 5 passed, 1 failed\n")
    assert cli("report", shard(1), shard(1), shard(2), shard(3)).code == 1


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"suite": "xyz"}, "standards is xyz, not abc"),
        ({"shard": [1, 4]}, "number of shards is 4, not 3"),
        ({"shard": None}, "it is no shard"),
        ({"environment": {"seed": 7}}, "seed is 7, not 0"),
        ({"environment": {"device": "npu:0"}}, "kind of device is npu, not cpu"),
        ({"environment": {"cann_version": "8.1"}}, "cann_version is 8.1"),
    ],
)
def test_a_shard_of_another_run_is_noticed(shard, cli, fields, said):
    done = cli("report", shard(1, **fields), shard(2), shard(3))
    assert done.code == 1
    assert "part1.jsonl is of another run" in done.out
    assert said in done.out


def test_a_shard_that_was_cut_short_is_noticed(shard, cli, folder):
    parts = [shard(1), shard(2), shard(3)]
    (folder / parts[1]).write_bytes((folder / parts[1]).read_bytes()[:-20])
    done = cli("report", *parts)
    assert done.code == 1
    assert "part2.jsonl is unfinished: it holds 1 case of 2 planned" in done.out


def test_a_repeated_case_does_not_stand_in_for_a_missing_one(shard, cli):
    assert cli("report", shard(1), shard(2), shard(3, [case("s3c0"), case("s3c0")])).code == 1
    assert cli("report", shard(1), shard(2), shard(3, [case("s3c0"), case("s1c0")])).code == 1


def test_separate_runs_merge_unless_they_share_a_case(folder, cli):
    names = [store(folder / f"{i}.jsonl", header(planned=1, suite=n), [case(n)]) for i, n in enumerate("aba")]
    assert cli("report", *names[:2]).code == 0
    done = cli("report", names[0], names[2])
    assert done.code == 1
    assert "--against" in done.out


def test_nothing_judged_and_nothing_found(folder, cli):
    assert cli("report", ".").code == 2
    assert "absent.jsonl: no such file" in cli("report", "absent.jsonl").err
    assert cli("report", store(folder / "run.jsonl", header(), [case("a", "skip")])).code == 5
