"""The arithmetic: speeds, the limit, ratios, and whether each target is met."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median

from benchmarks.records import Record
from benchmarks.suite import CPU_MIB, F32_SUM_ERROR, FULL_SUM, GPU_MIB, PORTABLE, ROWS, SUITE

DEFAULT, TUNED = "default", "tuned"
FEWEST_ROUNDS = 30
RATIO_CAP = 3.0
_ALL = [row.key for row in SUITE]
_SUMS = [row.key for row in SUITE if row.is_f32_sum]


@dataclass(frozen=True)
class Verdict:
    measure: str
    figure: float | None
    at_least: float | None = None
    at_most: float | None = None
    complete: bool = True
    """False if the run had fewer rows or rounds than the target asks for, or other sizes."""

    @property
    def outcome(self) -> str:
        if self.figure is None:
            return "not measured"
        if self.at_least is None and self.at_most is None:
            return ""
        if not self.complete:
            return "partial run"
        low = self.at_least is not None and self.figure < self.at_least
        high = self.at_most is not None and self.figure > self.at_most
        return "missed" if low or high else "met"


class Summary:
    """A figure is None where a side that it needs is absent. A wrong result has no speed."""

    def __init__(self, record: Record) -> None:
        self.record, self.rows = record, record["rows"]
        nbytes = record["mib"] << 20
        speeds = {name: gbps(nbytes, ms) for name, ms in record["reads"].items()}
        for peer in record["peers"]:
            if speed := self.speed(FULL_SUM, peer):
                speeds[f"{peer}'s full sum"] = speed
        self.limit_source, self.limit = max(speeds.items(), key=operator.itemgetter(1))

    def side(self, key: str, name: str) -> Record | None:
        return self.rows[key]["sides"].get(name) if key in self.rows else None

    def speed(self, key: str, name: str) -> float | None:
        side = self.side(key, name)
        return gbps(self.rows[key]["nbytes"], side["ms"]) if side and side["right"] else None

    def of_limit(self, key: str, name: str = TUNED) -> float | None:
        return _ratio(self.speed(key, name), self.limit)

    def of_fastest_peer(self, key: str, name: str = TUNED) -> float | None:
        speeds = [self.speed(key, peer) or 0 for peer in self.record["peers"]]
        return _ratio(self.speed(key, name), max(speeds, default=None))

    def of_side(self, key: str, name: str, other: str) -> float | None:
        return _ratio(self.speed(key, name), self.speed(key, other))

    def of_ordinary(self, key: str, name: str) -> float | None:
        return _ratio(self.speed(key, name), self.speed(ROWS[key].ordinary, name))

    def error(self, key: str) -> float | None:
        """The larger of redfarm's two."""
        errors = [side["error"] for name in (DEFAULT, TUNED) if (side := self.side(key, name))]
        return max((float("inf") if error is None else error for error in errors), default=None)

    def wrong(self) -> list[str]:
        """The rows on which one of redfarm's kernels is wrong."""
        return [
            key
            for key, row in self.rows.items()
            if not all(row["sides"][name]["right"] for name in {DEFAULT, TUNED} & {*row["sides"]})
        ]

    def tuning_seconds(self, key: str) -> float | None:
        """Only a search with the default budget counts."""
        tuning = self.rows.get(key, {}).get("tuning")
        return tuning["seconds"] if tuning and not tuning["budget"] else None

    def verdicts(self) -> list[Verdict]:
        """Every device gets the figures. A target applies only to the device that it names."""
        device = self.record["device"]
        intel, gpu = device["family"] == "intel-cpu", device["type"] == "gpu"
        pocl7 = device["id"].startswith("pocl-7")
        full = self.record["rounds"] >= FEWEST_ROUNDS
        full &= self.record["mib"] == (GPU_MIB if gpu else CPU_MIB)

        def judge(
            measure: str,
            fold: Callable[[list[float]], float],
            figure: Callable[[str], float | None],
            keys: Sequence[str],
            at_least: float | None = None,
            at_most: float | None = None,
        ) -> Verdict:
            known = [value for key in keys if (value := figure(key)) is not None]
            complete = full and len(known) == len(keys)
            return Verdict(measure, fold(known) if known else None, at_least, at_most, complete)

        def on(applies: bool, bound: float) -> float | None:
            return bound if applies else None

        mean, limit, peer = geometric_mean, self.of_limit, self.of_fastest_peer
        verdicts = [
            judge("Tuned / limit, mean", mean, limit, _ALL, on(intel, 0.9)),
            judge("Tuned / limit, lowest row", min, limit, _ALL, on(intel, 0.75)),
            judge("Tuned / limit, mean of the f32 sums", mean, limit, _SUMS, on(pocl7, 0.7)),
            judge("Tuned / fastest peer, mean", capped_mean, peer, _ALL, on(intel, 1.4)),
            judge(
                "Tuned / fastest peer, mean of the f32 sums",
                *(capped_mean, peer, _SUMS, on(intel, 1.2)),
            ),
            judge("Tuned / fastest peer, lowest row", min, peer, _ALL, on(intel, 0.9)),
            judge("Default / limit, mean", mean, lambda key: limit(key, DEFAULT), _ALL),
            judge(
                "Default / tuned, mean",
                *(mean, lambda key: self.of_side(key, DEFAULT, TUNED), _ALL, 0.85),
            ),
            judge("Tuning one spec, most seconds", max, self.tuning_seconds, _ALL, at_most=60),
            judge("f32 sums, largest relative error", max, self.error, _SUMS, None, F32_SUM_ERROR),
        ]
        verdicts += [
            judge(
                f"Portable / ordinary sum, {name}, lowest row",
                min,
                lambda key, name=name: self.of_ordinary(key, name),
                [row.key for row in PORTABLE],
                0.6,
            )
            for name in (DEFAULT, TUNED)
        ]
        if gpu:
            verdicts += [
                judge(
                    "Tuned / CUB, full sum",
                    *(min, lambda key: self.of_side(key, TUNED, "CuPy"), [FULL_SUM], 0.97),
                ),
                judge(
                    "Tuned / PyTorch, mean",
                    *(capped_mean, lambda key: self.of_side(key, TUNED, "PyTorch"), _ALL, 1.2),
                ),
            ]
        return verdicts


def latency_verdicts(record: Record) -> list[Verdict]:
    medians = {name: median(ms) for name, ms in record["ms"].items()}
    complete = record["rounds"] >= FEWEST_ROUNDS
    new, repeated = _ratio(medians["new"], medians.get("iree")), medians["repeated"]
    return [
        Verdict("New spec / `iree-compile`", new, None, 1, complete),
        Verdict("Repeated job / bare Celery", repeated / medians["celery"], None, 5, complete),
    ]


def gbps(nbytes: int, ms: Sequence[float]) -> float:
    return nbytes / median(ms) / 1e6


def capped_mean(ratios: Iterable[float]) -> float:
    return geometric_mean(min(ratio, RATIO_CAP) for ratio in ratios)


def _ratio(over: float | None, under: float | None) -> float | None:
    return over / under if over and under else None
