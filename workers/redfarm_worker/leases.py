"""Keeps the lease of whatever a worker is running."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from redfarm_store.database import StoreError
from redfarm_worker.shutdown import Shutdown

# Far more often than a lease needs, because a renewal also reports the phase and finds a cancel.
RENEW_SECONDS = 0.2
# Past a job's time-out, which covers neither a new runner's start nor copying the largest tensors.
STUCK_SECONDS = 1800.0


class Leases:
    """One thread for the worker's life, so that a quick job pays nothing for its lease."""

    def __init__(self, shutdown: Shutdown, stuck_seconds: float = STUCK_SECONDS) -> None:
        self._shutdown, self._stuck_seconds = shutdown, stuck_seconds
        self._held: tuple[Callable[[], bool], threading.Event, float] | None = None
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    @property
    def stuck(self) -> bool:
        """The work is far past its time, as in a read from a hung mount, and has lost its lease."""
        held = self._held
        return held is not None and time.monotonic() > held[2]

    @contextmanager
    def renewing(
        self, renew: Callable[[], bool], timeout: float = math.inf
    ) -> Iterator[threading.Event]:
        """Keeps calling `renew`. The event is set once that is refused, or a drain's time is up."""
        abort = threading.Event()
        self._held = renew, abort, time.monotonic() + timeout + self._stuck_seconds
        try:
            yield abort
        finally:
            self._held = None

    def _keep_renewing(self) -> None:
        while True:
            time.sleep(RENEW_SECONDS)
            if held := self._held:
                renew, abort, deadline = held
                if self._shutdown.overdue:
                    abort.set()
                # While Redis is away the work goes on: the sweeper leaves time to renew afterwards.
                with suppress(StoreError):
                    if time.monotonic() > deadline or not renew():
                        abort.set()
