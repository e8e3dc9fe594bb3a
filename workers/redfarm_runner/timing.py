"""How often a kernel is run to time it."""

from collections.abc import Callable

BUDGET_MS = 200.0
FEWEST_SAMPLES = 3
MOST_SAMPLES = 50


def measure(launch: Callable[[], float], samples: int = 0) -> list[float]:
    """Milliseconds for each run after a warm-up. With `samples` 0, as many as fit the budget."""
    launch()
    if samples:
        return [launch() for _ in range(samples)]
    times = [launch() for _ in range(FEWEST_SAMPLES)]
    while len(times) < MOST_SAMPLES and sum(times) < BUDGET_MS:
        times.append(launch())
    return times
