"""The soak's checks must each be able to fail."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.soak import audit, chaos
from benchmarks.soak.clients import Entry, Seen
from redfarm_proto.v1.job_pb2 import Outcome
from redfarm_store.jobs import Jobs
from redfarm_store.queues import Queues
from tests.support.farm import job_request, wait_for


def seen(status="succeeded", reason="", output="right", attempts=1):
    return Seen(SimpleNamespace(status=status, attempts=attempts, error="why"), reason, output)


def verdict(first, later=None, names=("a",), history=None):
    history = history or ["queued", "running", first.info.status]
    entry = Entry("j", "a", "right", cancel_asked=False, seen=first)
    return " ".join(audit.problems([entry], {"j": later or first}, names, {"j": history}))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"first": None, "history": ["queued"]}, "was lost"),
        ({"first": seen(), "later": seen(attempts=2)}, "changed from"),
        ({"first": seen(), "names": ["a", "a"]}, "made 2 jobs"),
        ({"first": seen(), "history": ["succeeded", "succeeded"]}, "Redis wrote"),
        ({"first": seen(), "history": ["succeeded", "queued"]}, "Redis wrote"),
        ({"first": replace(seen(), output="other")}, "wrong result"),
        ({"first": seen("cancelled")}, "unasked"),
        ({"first": seen("failed", "crashed", attempts=2)}, "failed in attempt 2"),
        ({"first": seen("failed", "internal", attempts=3)}, "failed in attempt 3"),
    ],
)
def test_each_broken_promise_is_found(arguments, words):
    assert words in verdict(**arguments)


def test_kept_promises_pass():
    assert verdict(seen()) == verdict(seen("failed", "crashed", attempts=3)) == ""


def test_a_jobs_history_is_read_from_redis_own_log(redis_server, database):
    job = Jobs(database).submit(job_request(name="a\r\n*1"), ["route"], "", 10)
    queues = Queues(database)
    queues.release(queues.claim("route", "w"))
    queues.finish(queues.claim("route", "w"), Outcome())
    expected = {job.id: ["queued", "running", "queued", "running", "succeeded"]}
    wait_for(
        lambda: (
            audit.state_histories(Path(redis_server.url.removeprefix("unix://")).parent) == expected
        )
    )


def test_the_kills_follow_the_seed_and_spare_no_role():
    kills = chaos.plan_kills(1, 8, 200, 1900)
    assert kills == chaos.plan_kills(1, 8, 200, 1900) != chaos.plan_kills(2, 8, 200, 1900)
    assert sorted(kill.role for kill in kills) == sorted(chaos.ROLES * 2)
