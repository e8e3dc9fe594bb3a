"""Keeps the lease of whatever a worker is running."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from redfarm_store.database import StoreError
from redfarm_worker.shutdown import Shutdown

# Far more often than a lease needs, because a renewal also reports the phase and finds a cancel.
RENEW_SECONDS = 0.2


class Leases:
    """One thread for the worker's life, so that a quick job pays nothing for its lease."""

    def __init__(self, shutdown: Shutdown) -> None:
        self._shutdown = shutdown
        self._held: tuple[Callable[[], bool], threading.Event] | None = None
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    @contextmanager
    def renewing(self, renew: Callable[[], bool]) -> Iterator[threading.Event]:
        """Keeps calling `renew`. The event is set once that is refused, or a drain's time is up."""
        abort = threading.Event()
        self._held = renew, abort
        try:
            yield abort
        finally:
            self._held = None

    def _keep_renewing(self) -> None:
        while True:
            time.sleep(RENEW_SECONDS)
            if held := self._held:
                renew, abort = held
                if self._shutdown.overdue:
                    abort.set()
                # While Redis is away the work goes on: the sweeper leaves time to renew afterwards.
                with suppress(StoreError):
                    if not renew():
                        abort.set()
