"""Searches on farms of their own, with two workers."""

import os
import signal
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import redfarm
from tests.support.farm import PATIENCE, descendants, running_farm, wait_for
from tests.support.tools import RUNTIMES

X = np.random.default_rng(5).integers(-99, 99, (384, 256), np.int32)
COLUMNS = {"kind": "add", "axes": 0, "inputs": {"x": X}}
# With its binaries cached, a search of COLUMNS can run out of candidates within a second.
LARGE = {"kind": "add", "axes": 0, "dtype": "i32", "shape": [4096, 4096]}


@pytest.fixture(scope="module")
def start(device_ids):
    @contextmanager
    def start(data, workers=2):
        with (
            running_farm(data, workers, ["--device", device_ids[RUNTIMES[0]]]) as up,
            redfarm.connect(up.address) as farm,
        ):
            yield up, farm

    return start


@pytest.fixture(scope="module")
def shared(start, tmp_path_factory):
    with start(tmp_path_factory.mktemp("tuning")) as started:
        yield started


def trials_done(job):
    words = job.info().phase.split()
    return int(words[1]) if len(words) > 1 else 0


def busy(farm):
    return [device.id for device in farm.devices() if device.busy]


def check_winner(result):
    assert (result.tuned, result.verified) == (True, True)
    assert np.array_equal(result.output, X.sum(0))
    assert result.plan.schedule == result.tuning.trials[result.tuning.winner].schedule


def test_a_search_s_winner_outlives_the_farm(start, tmp_path):
    with start(tmp_path) as (_, farm):
        default = farm.submit(COLUMNS).result(PATIENCE)
        assert (default.tuned, default.tuning) == (False, None)
        phases = []
        job = farm.submit(COLUMNS, tune=3)
        searched = job.result(PATIENCE, progress=lambda now: phases.append(now.phase))
        check_winner(searched)
        trials = searched.tuning.trials
        assert trials[0].schedule == default.plan.schedule
        assert trials[0].device in {device.id for device in farm.devices()}
        assert any(" trials, " in phase for phase in phases)
        assert job.info().attempts == 1
        assert not farm.submit(COLUMNS, use_tuned=False).result(PATIENCE).tuned
    with start(tmp_path, 1) as (_, farm):
        later = farm.reduce(X + 1, "add", axes=0, name="another")
        assert (later.tuned, later.verified, later.tuning) == (True, True, None)
        assert later.source == searched.source
        assert np.array_equal(later.output, (X + 1).sum(0))


def test_workers_share_a_search_which_yields_to_jobs_and_can_be_stopped(shared):
    _, farm = shared
    job = farm.submit(LARGE, tune=300)
    wait_for(lambda: len(busy(farm)) == 2)
    for device in farm.devices():
        assert farm.submit(COLUMNS, device=device).result(PATIENCE).verified
    assert job.info().phase.startswith("tune ")
    assert job.cancel()
    wait_for(lambda: not busy(farm))
    assert job.info().status == "cancelled"

    with pytest.raises(redfarm.JobError, match=r"after 0\.1 s, in the \w+ phase") as late:
        farm.submit(LARGE, tune=True, timeout=0.1).result(PATIENCE)
    assert late.value.reason == "timed_out"
    assert not farm.submit(LARGE, samples=1, verify=False).result(PATIENCE).tuned


def test_a_search_outlives_a_killed_worker_and_a_killed_redis(shared):
    up, farm = shared
    processes = descendants(up.process.pid)
    [redis] = [pid for pid, command in processes.items() if "redis-server" in command[0]]
    workers = {command[-1]: pid for pid, command in processes.items() if "-m" in command}
    victim = farm.devices()[0].id
    farm.submit(COLUMNS, device=victim).result(PATIENCE)  # so it is in no health check
    # With its runner frozen, the victim cannot end the first trial that it takes.
    [runner] = descendants(workers[victim])
    os.kill(runner, signal.SIGSTOP)
    try:
        job = farm.submit(COLUMNS, tune=4)
        wait_for(lambda: victim in busy(farm) and job.info().phase.startswith("tune "))
    finally:
        os.kill(workers[victim], signal.SIGKILL)
        with suppress(ProcessLookupError):
            os.kill(runner, signal.SIGKILL)
    done = wait_for(lambda: trials_done(job))
    os.kill(redis, signal.SIGKILL)
    result = job.result(PATIENCE)
    check_winner(result)
    assert len(result.tuning.trials) > done
    assert {trial.status for trial in result.tuning.trials} <= {"measured", "dropped"}
    assert not job.cancel()
    assert job.info().status == "succeeded"
    wait_for(lambda: len(farm.devices()) == 2)  # Whole again, for the next test.
