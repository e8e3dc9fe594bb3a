from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

from redfarm_model.errors import FarmError
from redfarm_proto.v1.job_pb2 import Failure, Outcome, Result, Timings
from redfarm_service.metrics import serve_metrics
from redfarm_store.jobs import Jobs
from redfarm_store.queues import Queues
from redfarm_store.registry import Registry
from redfarm_store.routes import class_route
from tests.support.farm import job_request, registry_entry

ODD = 'gpu:0@"} 1\nredfarm_forged{a="\\é'
DEVICE = registry_entry(ODD)


def scrape(address):
    connection = HTTPConnection(address)
    connection.request("GET", "/metrics")
    text = connection.getresponse().read().decode()
    connection.close()
    return {
        (sample.name.removeprefix("redfarm_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_metrics_follow_the_jobs_and_gain_no_series_from_them(redis_server, database):
    jobs, queues, route = Jobs(database), Queues(database), class_route(DEVICE)
    Registry(database, lease_seconds=600).announce(DEVICE)
    with serve_metrics(database, "127.0.0.1", 0) as address:
        before = scrape(address)
        ids = [
            jobs.submit(job_request(name=f"job {n}"), [route], "", 9, client=f"c{n}").id
            for n in range(6)
        ]
        jobs.submit(job_request(), ["v1-class-gone"], "", 9)
        jobs.cancel(ids[0])
        for timings in (Timings(build_ms=2000), Timings(build_ms=2, build_cached=True)):
            queues.finish(queues.claim(route, ODD), Outcome(result=Result(timings=timings)))
        queues.finish(queues.claim(route, ODD), Outcome(failure=Failure(reason=Failure.TIMED_OUT)))
        queues.retry(queues.claim(route, ODD), Outcome())
        queues.claim(route, ODD)
        after = scrape(address)
        redis_server.stop()
        assert scrape(address) == {("redis_up",): 0}
        redis_server.start()
        assert scrape(address) == after

    expected = {
        ("redis_up",): 1,
        ("jobs_waiting",): 2,
        ("jobs_running",): 1,
        ("queue_depth", "a", "class"): 1,
        ("queue_depth", "", "absent"): 1,
        ("jobs_total", "succeeded", ""): 2,
        ("jobs_total", "cancelled", ""): 1,
        ("jobs_total", "failed", "timed_out"): 1,
        ("retries_total", "crashed"): 1,
        ("cache_lookups_total", "binary", "hit"): 1,
        ("cache_lookups_total", "binary", "miss"): 1,
        ("cache_lookups_total", "schedule", "miss"): 2,
        ("phase_seconds_bucket", "0.001", "build"): 0,
        ("phase_seconds_bucket", "1.0", "build"): 1,
        ("phase_seconds_bucket", "3.0", "build"): 2,
        ("phase_seconds_sum", "build"): 2.002,
        ("device_in_service", ODD): 1,
    }
    assert {name: after[name] for name in expected} == expected
    assert after["wait_seconds_count",] in (4, 5)  # The last claim may be the retried job.
    assert after["device_busy_seconds_total", ODD] > before["device_busy_seconds_total", ODD] == 0
    assert after.keys() == before.keys()


def test_a_taken_port_is_named(database):
    with (
        serve_metrics(database, "127.0.0.1", 0) as address,
        pytest.raises(FarmError, match=f"{address}.*--metrics-port"),
        serve_metrics(database, "127.0.0.1", int(address.rpartition(":")[2])),
    ):
        pass
