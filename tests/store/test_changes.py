import queue
import threading

from redfarm_store.changes import listen
from redfarm_store.jobs import Jobs
from tests.support.farm import PATIENCE, job_request


def test_a_listener_hears_of_changes_and_of_having_been_deaf(redis_server, database):
    heard, stop, jobs = queue.Queue(), threading.Event(), Jobs(database)
    job_id = jobs.submit(job_request(), ["v1-class-a"], "", 1).id
    listener = threading.Thread(target=listen, args=(database, heard.put, stop))
    listener.start()
    try:
        assert heard.get(timeout=PATIENCE) is None
        redis_server.stop()
        redis_server.start()
        assert heard.get(timeout=PATIENCE) is None
        jobs.cancel(job_id)
        assert heard.get(timeout=PATIENCE) == job_id
    finally:
        stop.set()
        listener.join()
