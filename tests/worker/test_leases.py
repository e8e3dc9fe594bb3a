from redfarm_store.jobs import Jobs
from redfarm_store.queues import Queues
from redfarm_worker.leases import Leases
from redfarm_worker.shutdown import Shutdown
from tests.support.farm import job_request, wait_for


def test_work_that_hangs_far_past_its_time_out_loses_its_lease(database):
    queues, leases = Queues(database, lease_seconds=0.5), Leases(Shutdown(), stuck_seconds=0.1)
    job = Jobs(database).submit(job_request(), ["route"], "", 9)
    claim = queues.claim("route", "w")
    with leases.renewing(lambda: queues.renew(claim, ""), timeout=0.2) as abort:
        assert wait_for(queues.expire_leases) == [job.id]
        assert (wait_for(abort.is_set), leases.stuck) == (True, True)
    with leases.renewing(lambda: True, timeout=600):
        assert not leases.stuck
