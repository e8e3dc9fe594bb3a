"""Three clients on a farm with one real worker."""

from redfarm_proto.v1.farm_pb2 import JobRef, SubmitRequest
from redfarm_proto.v1.job_pb2 import TuneOptions
from tests.support.farm import PATIENCE, finished, job_request, running_farm, stub_for
from tests.support.tools import RUNTIMES


def test_a_flood_holds_up_neither_anothers_job_nor_anothers_search(tmp_path, device_ids):
    options = ["--device", device_ids[RUNTIMES[0]]]
    with running_farm(tmp_path, 1, options) as up, stub_for(up.address) as stub:

        def submit(client, **options):
            request = SubmitRequest(job=job_request(**options), client=client)
            return stub.Submit(request, timeout=PATIENCE)

        # Between them, these would run far longer than the search.
        slow = {"shape": [1 << 22], "samples": 200, "skip_verify": True, "priority": 100}
        flood = [submit("flood", **slow) for _ in range(300)]
        single = finished(stub, submit("single"))
        search = finished(stub, submit("tuner", tune=TuneOptions(seconds=0.3)))
        flood = [stub.Cancel(JobRef(id=job.id), timeout=PATIENCE) for job in reversed(flood)]

    starts = [job.started.ToMicroseconds() for job in flood]
    waited = range(single.submitted.ToMicroseconds(), single.started.ToMicroseconds())
    assert (single.result.verified, search.result.tuned) == (True, True)
    assert sum(start in waited for start in starts) <= 1
    assert flood[0].attempts == 0
