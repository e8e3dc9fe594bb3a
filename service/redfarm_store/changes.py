"""Hints that a job has changed. One may be lost, so a listener always reads the job itself."""

import threading
from collections.abc import Callable
from contextlib import closing

import redis

from redfarm_store.database import Database, key

_PAUSE_SECONDS = 0.2


def listen(
    database: Database, changed: Callable[[str | None], object], stop: threading.Event
) -> None:
    """Calls `changed` with a job's id, or with None when any job may have changed, until `stop`."""
    while not stop.is_set():
        try:
            with closing(database.client.pubsub()) as subscription:
                subscription.subscribe(key("changes"))
                while not stop.is_set():
                    if message := subscription.get_message(timeout=_PAUSE_SECONDS):
                        # The other message confirms the subscription, before which we were deaf.
                        changed(message["data"].decode() if message["type"] == "message" else None)
        except redis.RedisError:
            stop.wait(_PAUSE_SECONDS)
