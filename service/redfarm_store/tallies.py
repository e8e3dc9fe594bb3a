"""What the scripts count as jobs go by. It is in Redis, so every front end reports the same."""

from collections import Counter
from dataclasses import dataclass

from redfarm_proto.v1.job_pb2 import Result
from redfarm_store.database import BUCKET_SECONDS, Database

PHASES = ("lower", "build", "input", "verify", "measure", "tune")
RETRY_CAUSES = ("crashed", "lost_worker", "handed_back")
CACHES = ("binary", "schedule")


@dataclass(frozen=True)
class Tallies:
    counts: Counter[str]
    busy_seconds: dict[str, float]
    waiting: int
    running: int

    def histogram(self, name: str) -> tuple[list[int], float]:
        """The count in each of BUCKET_SECONDS and past the last, and the sum in seconds."""
        buckets = [self.counts[f"{name} {index}"] for index in range(len(BUCKET_SECONDS) + 1)]
        return buckets, self.counts[f"{name} sum"] / 1e6


def read_tallies(database: Database) -> Tallies:
    counts, busy, waiting, running = database.script("tallies")
    seconds = {worker: microseconds / 1e6 for worker, microseconds in _numbers(busy).items()}
    return Tallies(Counter(_numbers(counts)), seconds, waiting, running)


def cache_counts(result: Result) -> str:
    """A job that got no binary, or that searched, says nothing about the one cache or the other."""
    hits = {}
    if result.timings.build_ms or result.timings.build_cached:
        hits["binary"] = result.timings.build_cached
        if not result.HasField("tuning"):
            hits["schedule"] = result.tuned
    return " ".join(f"{cache}-{'hit' if hit else 'miss'}" for cache, hit in hits.items())


def phase_times(result: Result) -> str:
    times = {
        phase: result.tuning.seconds * 1e6
        if phase == "tune"
        else getattr(result.timings, f"{phase}_ms") * 1e3
        for phase in PHASES
    }
    return " ".join(f"{phase}={time:.0f}" for phase, time in times.items() if time)


def _numbers(flat: list[bytes]) -> dict[str, int]:
    return {name.decode(): int(n) for name, n in zip(flat[::2], flat[1::2], strict=True)}
