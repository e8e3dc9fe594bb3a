"""Wakes the calls that watch jobs. They share one subscription, and none holds a thread."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from redfarm_store.changes import listen
from redfarm_store.database import Database

_REREAD_SECONDS, _REREADS_A_SECOND = 10.0, 50


class Watchers:
    def __init__(self) -> None:
        self._events: dict[str, set[asyncio.Event]] = {}

    @property
    def reread_seconds(self) -> float:
        """How often to read a job even with no hint, in case the subscription died silently."""
        return max(_REREAD_SECONDS, len(self._events) / _REREADS_A_SECOND)

    @contextmanager
    def listening(self, database: Database) -> Iterator[None]:
        stop, loop = threading.Event(), asyncio.get_running_loop()

        def changed(job_id: str | None) -> None:
            loop.call_soon_threadsafe(self._wake, job_id)

        thread = threading.Thread(target=listen, args=(database, changed, stop), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    @contextmanager
    def watch(self, job_id: str) -> Iterator[asyncio.Event]:
        """An event that is set whenever the job may have changed."""
        event = asyncio.Event()
        self._events.setdefault(job_id, set()).add(event)
        try:
            yield event
        finally:
            self._events[job_id].remove(event)
            if not self._events[job_id]:
                del self._events[job_id]

    def _wake(self, job_id: str | None) -> None:
        for watched in self._events if job_id is None else [job_id]:
            for event in self._events.get(watched, ()):
                event.set()
