import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import redfarm
from redfarm.check.judging import judge
from redfarm.check.rows import Row
from redfarm_proto.v1.job_pb2 import JobRequest
from redfarm_proto.v1.spec_pb2 import Schedule
from redfarm_runner.supervisor import list_devices
from redfarm_worker.winners import LocalShelf, Winners
from tests.check.specs import spec
from tests.client.helpers import COMMAND, message_of, records
from tests.support.farm import PATIENCE, wait_for
from tests.support.tools import cache_without_winners


@pytest.fixture
def farm(farm_address):
    with redfarm.connect(farm_address) as farm:
        yield farm


@pytest.fixture
def on_farm(farm, farm_address):
    """One class, so that each kernel is built once."""
    return "--server", farm_address, "--device", min(d.device_class for d in farm.devices())


def test_wrong_results_and_missed_budgets_fail(repo, on_farm):
    specs = [
        spec("right", budget={"max_ms": 1e6}),
        spec("wrong", inputs={"x": {"generate": "ones"}}, expect=9),
        spec("slow", budget={"max_ms": 1e-9}),
        spec("far", budget={"min_limit_fraction": 0.9}),
    ]
    repo.write({"a.yaml": "".join(specs)})
    finished = repo.check(".", *on_farm, "--json", "--junit", "j.xml")
    reasons = {"right": None, "wrong": "unexpected_result", "slow": "budget", "far": "budget"}
    assert finished.status == 1
    assert {name: e and e["reason"] for name, e in finished.each("error").items()} == reasons
    assert finished.rows["right"]["verified"]
    assert [finished.rows[n]["timings"]["cold_cache"] for n in ("slow", "far")] == [False, True]
    failures = ElementTree.parse("j.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in failures] == ["wrong", "slow", "far"]


def test_only_a_slower_kernel_fails_against_the_base(repo, on_farm):
    # Far more work, so that no load on the machine can change the verdict.
    large = {"shape": [1 << 23]}
    too_wide = {"layout": {"subgroup_tile": [512], "thread_tile": [64]}}
    repo.commit(
        {"a.yaml": spec("grown") + spec("reseeded") + spec("mended", **too_wide) + spec("kept")}
    )
    reseeded = spec("reseeded", inputs={"x": {"seed": 5}})
    repo.write({"a.yaml": spec("grown", **large) + reseeded + spec("mended") + spec("kept")})
    finished = repo.check(".", *on_farm, "--base", "HEAD", "--json", "--annotations")
    verdicts = {"grown": "slower", "reseeded": "same", "mended": "inconclusive", "kept": None}
    assert (finished.status, finished.each("verdict")) == (1, verdicts)
    assert [name for name, error in finished.each("error").items() if error] == ["grown"]
    assert finished.rows["grown"]["comparison"]["low"] > 1.1
    assert finished.rows["grown"]["diff"].startswith("--- base\n+++ head\n")
    assert [line.split()[0] for line in finished.stderr.splitlines()] == ["::error", "::warning"]

    repo.write({"a.yaml": spec("grown", **large)})
    lenient = repo.check(".", *on_farm, "--base", "HEAD", "--threshold", "1e9%")
    assert lenient.status == 0
    assert "changed, same: " in lenient.stdout


def test_noise_cannot_fail_a_kernel_that_is_the_bases(farm, on_farm):
    same = redfarm.Spec(kind="add", dtype="i32", shape=[8])
    result = farm.submit(same, base=same, device=on_farm[-1]).result()
    unlucky = replace(result.comparison, verdict="slower", ratio=2.0, low=1.5, high=2.5)
    row = Row("a", spec=same, base=same, result=replace(result, comparison=unlucky))
    judge(row, 0.1)
    assert (row.verdict, row.problems) == ("same", [])


def test_all_devices_runs_on_every_class(repo, farm, farm_address):
    repo.write({"a.yaml": spec("a")})
    finished = repo.check(".", "--server", farm_address, "--all-devices", "--json")
    classes = sorted({device.device_class for device in farm.devices()})
    assert (finished.status, len(classes)) == (0, 2)
    assert [record["device"]["device_class"] for record in records(finished.stdout)] == classes
    assert repo.check(".", "--server", farm_address, "--device", "no such device").status == 3


def test_a_stored_winner_is_taken_only_when_asked_for(repo, monkeypatch, tmp_path):
    monkeypatch.setenv("REDFARM_CACHE", str(cache_without_winners(tmp_path)))
    repo.write({"a.yaml": spec("a")})
    device, request = list_devices()[0], JobRequest(spec=message_of(*redfarm.load("a.yaml")))
    assert Winners(LocalShelf(), device).keep(request, Schedule(lanes="local"))
    for options, tuned in (([], False), (["--use-tuned"], True)):
        assert repo.check(".", "--device", device.id, "--json", *options).each("tuned") == {
            "a": tuned
        }


def test_an_interrupted_check_cancels_its_jobs(repo, farm, on_farm):
    """SIGTERM takes the path of Ctrl-C."""
    name = "interrupted check"
    repo.write({"a.yaml": spec(name, shape=[1 << 26]) * 6})

    def statuses():
        return [job.status for job in farm.jobs() if job.name == name]

    command = [*COMMAND, "check", ".", *on_farm, "--junit", "j.xml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: len(statuses()) == 6)
        assert "did not finish" in Path("j.xml").read_text()
        process.terminate()
        assert process.wait(PATIENCE) == 130
    assert "cancelled" in statuses()
    assert set(statuses()) <= {"cancelled", "succeeded"}
    assert ElementTree.parse("j.xml").find(".//error").get("type") == "cancelled"
