import re
import time

import pytest

from redfarm_proto.v1.job_pb2 import Job, Outcome, Result, TuneOptions
from redfarm_store.jobs import Jobs
from redfarm_store.queues import Queues, Step
from redfarm_store.registry import Registry
from redfarm_store.searches import Searches
from tests.support.farm import job_request, registry_entry, wait_for

A, B = "v1-class-a", "v1-class-b"


def queue(database, **options):
    return Jobs(database).submit(job_request(**options), [A, B], "", 100).id


def begin(database):
    job_id = queue(database, tune=TuneOptions())
    assert Searches(database).open(Queues(database).claim(A, "w"), [A], "a", b"first")
    return job_id


@pytest.fixture
def searches(database):
    return Searches(database)


def test_a_clients_jobs_go_before_its_trials_and_those_before_its_new_searches(database):
    begun, queues = begin(database), Queues(database)
    tuning, ordinary = queue(database, tune=TuneOptions()), queue(database)
    assert queues.take([A], "w").job_id == ordinary
    assert queues.take([A], "w") == queues.take([A], "w") == Step(begun, {A})
    claim = queues.take([A], "w", passed=[begun])
    assert (claim.job_id, claim.routes) == (tuning, (A, B))
    assert queues.take([A], "w", passed=[begun]) is queues.take([B], "w") is None


def test_a_searchs_clock_stands_while_it_waits_for_its_turn(database, searches):
    job_id = begin(database)
    seen = database.client.hincrby(f"redfarm:job:{job_id}", "search_seen", -5_000_000)
    Queues(database).take([A], "w")
    assert int(database.client.hget(f"redfarm:job:{job_id}", "search_seen")) >= seen + 5_000_000


def test_of_two_writers_one_wins_and_searches_are_listed_by_turns(database, searches):
    first, second = begin(database), begin(database)
    assert list(searches.under_way().items()) == [(first, {A}), (second, {A})]
    quick, slow = searches.read(first), searches.read(first)
    assert searches.write(quick, b"quick", "tune 1 trial")
    assert not searches.write(slow, b"slow", "tune")
    assert searches.close(slow, "w") is None
    assert searches.read(first).state == b"quick"
    assert [*searches.under_way(1), *searches.under_way(1)] == [first, second]
    job = Jobs(database).get(first)
    assert (job.state, job.phase, job.attempts) == (Job.RUNNING, "tune 1 trial", 1)


def test_a_silent_workers_task_is_lost(database, searches):
    job_id, registry = begin(database), Registry(database)
    registry.announce(registry_entry("w"))
    for task in (1, 2):
        assert Searches(database, lease_seconds=0).write(searches.read(job_id), b"", "", taken=task)
    assert searches.hold(job_id, 2, "w") is not None
    assert registry.devices()[0].busy
    searches.let_go("w")
    assert not registry.devices()[0].busy
    read = searches.read(job_id)
    assert read.lost == (1,)
    assert searches.write(read, b"", "", ended=read.lost)
    assert searches.read(job_id).lost == ()
    assert searches.hold(job_id, 1, "w") is None


def test_a_search_outlives_redis_and_the_outage_is_not_charged_to_it(
    redis_server, database, searches
):
    job_id = begin(database)
    wait_for(lambda: searches.read(job_id).seconds > 0.05)
    before = searches.read(job_id)
    assert searches.write(before, b"second", "tune", taken=1)
    redis_server.stop()
    time.sleep(1.2)
    redis_server.start()
    after = searches.read(job_id)
    assert (after.state, after.lost) == (b"second", ())
    assert after.seconds == pytest.approx(before.seconds + 1)


def test_a_search_is_not_repeated_when_its_last_run_dies_unless_it_changes_class(database):
    job_id, queues = begin(database), Queues(database)
    searches = Searches(database, lease_seconds=0)
    searches.write(searches.read(job_id), b"over", "tune")
    dead = searches.close(searches.read(job_id), "dying")
    assert (searches.under_way(), queues.expire_leases()) == ({}, [job_id])
    assert searches.open(queues.claim(A, "w"), [A], "a", b"new")
    assert searches.read(job_id).state == b"over"
    assert not queues.finish(dead, Outcome(result=Result(verified=True)))
    searches.requeue(job_id)
    assert searches.open(queues.claim(A, "w"), [A], "other", b"new")
    assert (searches.read(job_id).state, Jobs(database).get(job_id).attempts) == (b"new", 2)


def test_cancel_ends_a_search_and_leaves_nothing_of_it(database, searches):
    job_id = begin(database)
    searches.write(searches.read(job_id), b"second", "tune", taken=1)
    read = searches.read(job_id)
    assert Jobs(database).cancel(job_id).state == Job.CANCELLED
    assert not searches.write(read, b"late", "tune")
    assert searches.read(job_id) is searches.hold(job_id, 1, "w") is None
    assert searches.close(read, "w") is None
    searches.requeue(job_id)
    assert Jobs(database).get(job_id).state == Job.CANCELLED
    names = [*database.client.keys(), *database.client.hkeys(f"redfarm:job:{job_id}")]
    assert [name for name in names if re.search(b"search|task|line|turns", name)] == []
