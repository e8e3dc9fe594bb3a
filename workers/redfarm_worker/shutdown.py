"""How a worker leaves: it drains first, and hands back what is left when its time is up."""

import math
import os
import time

from redfarm_model.errors import SpecError

_DRAIN_SECONDS = 30.0
_POLL_SECONDS = 0.05


def drain_seconds() -> float:
    text = os.environ.get("REDFARM_DRAIN_SECONDS", "").strip()
    try:
        seconds = float(text or _DRAIN_SECONDS)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise SpecError(
            f"the drain time (REDFARM_DRAIN_SECONDS) is seconds from 0, not {text[:40]!r}",
            "drain_seconds",
        )
    return seconds


class Shutdown:
    """It has no locks, so a signal handler may call `begin`."""

    def __init__(self) -> None:
        self._deadline = math.inf

    def begin(self, seconds: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + seconds)

    @property
    def draining(self) -> bool:
        """Nothing new may be taken."""
        return self._deadline < math.inf

    @property
    def overdue(self) -> bool:
        """What is running must be handed back."""
        return time.monotonic() >= self._deadline

    def pause(self, seconds: float) -> None:
        """Sleeps, but not into a drain."""
        end = time.monotonic() + seconds
        while not self.draining and time.monotonic() < end:
            time.sleep(_POLL_SECONDS)
