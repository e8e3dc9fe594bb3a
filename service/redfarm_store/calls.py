"""The Celery app that the front end and the workers share.

Celery carries one task, the call to take the next job or trial of a route. A call names no job,
so a spare one does no harm, and a lost one is replaced by counting.
"""

from celery import Celery
from kombu.exceptions import KombuError

from redfarm_store.database import SOCKET_SECONDS, Database, key, store_error, store_errors
from redfarm_store.urls import read_url

TAKE_NEXT = "redfarm.take_next"
_PREFIX = key("celery", "")


def celery_app(redis_url: str) -> Celery:
    address = read_url(redis_url)
    app = Celery("redfarm", set_as_current=False, fixups=[])
    app.conf.update(
        # Unlike broker_url, these two outrank a CELERY_BROKER_URL meant for another program.
        broker_read_url=address.broker,
        broker_write_url=address.broker,
        broker_use_ssl=address.tls,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "global_keyprefix": _PREFIX,
            # Lost calls are replaced anyway, and keeping copies would fail on a full Redis.
            "ack_emulation": False,
            "priority_steps": [0],
            "socket_timeout": SOCKET_SECONDS,
            "socket_connect_timeout": SOCKET_SECONDS,
            "max_retries": 0,
        },
        accept_content=["json"],
        result_accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_publish_retry=False,
        # Together, these keep a busy worker from holding a call that an idle one could take.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        # The lease, not the broker's connection, says whether a running job is still ours.
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_remote_control=False,
    )
    return app


class Calls:
    def __init__(self, database: Database, app: Celery) -> None:
        self._database = database
        self._app = app

    def send(self, route: str) -> None:
        try:
            with store_errors():
                self._app.send_task(TAKE_NEXT, (route,), queue=route, ignore_result=True)
        except KombuError as error:
            raise store_error(error) from error

    def keep_one(self, route: str) -> None:
        """Sees to it that the route's next idle worker is called."""
        if not self.pending(route):
            self.send(route)

    def pending(self, route: str) -> int:
        return int(self._database.command("LLEN", _PREFIX + route))

    def discard(self, route: str) -> None:
        self._database.command("UNLINK", _PREFIX + route)
