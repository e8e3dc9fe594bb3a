"""A Celery worker with the farm's settings, whose one task does nothing: REDIS_URL."""

import sys

from celery import Celery

from redfarm_store.calls import celery_app

ECHO = QUEUE = "benchmark.echo"


def echo_app(redis_url: str) -> Celery:
    """The farm's app, with a result backend added to carry the reply."""
    app = celery_app(redis_url)
    app.conf.update(result_backend=app.conf.broker_read_url, task_ignore_result=False)
    app.task(name=ECHO)(_echo)
    return app


def _echo(value: int) -> int:
    return value


if __name__ == "__main__":
    worker_app = echo_app(sys.argv[1])
    worker_app.set_default()  # The pool's thread looks for its tasks there.
    worker_app.WorkController(
        hostname="benchmark",
        queues=[QUEUE],
        pool="threads",
        concurrency=1,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        ready_callback=lambda _: print("ready", flush=True),
    ).start()
