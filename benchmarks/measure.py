"""One run of the suite on one device, from its rows to its record."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from statistics import median
from typing import Any

from benchmarks.kernels import kernel_form, read_forms
from benchmarks.peers import Peer, peers_of
from benchmarks.records import Record, new_record
from benchmarks.suite import FULL_SUM, Inputs, Row, reference, relative_error, select_rows
from benchmarks.summary import DEFAULT, TUNED
from benchmarks.timing import Form, interleave, settle, timed
from redfarm_proto.arrays import Array
from redfarm_runner.device import OpenDevice

SLOW_MS = 1000
SLOW_EVERY = 6
_AUDITIONS = 3


@dataclass
class Side:
    form: Form
    error: float | None
    right: bool

    def record(self) -> Record:
        form = self.form
        checked = {"error": self.error, "right": self.right}
        return {"form": form.name, **checked, "ms": form.ms, "spin_ms": median(form.spin_ms)}


def measure_suite(
    device: OpenDevice,
    rows: Sequence[Row],
    winners: Mapping[str, Any],
    *,
    mib: int,
    rounds: int,
    with_peers: bool,
    progress: Callable[[str], None],
) -> Record:
    progress("making the data, and loading the peers")
    peers = peers_of(device, rows) if with_peers else []
    record = new_record("suite", device.description, {"pyopencl", *(p.package for p in peers)})
    [whole] = select_rows([FULL_SUM], mib)
    inputs = Inputs([whole, *rows])
    reads = read_forms(device, inputs.of(whole))
    record |= {"mib": mib, "rounds": rounds, "peers": [peer.name for peer in peers], "rows": {}}

    # With a memory of its own, a device holds a copy of the input for each side: too much at once.
    for batch in [rows] if device.shares_memory else [[row] for row in rows]:
        sides = {}
        for row in batch:
            progress(f"checking {row.title}")
            sides[row] = _sides(device, row, inputs.of(row), winners.get(row.key), peers)
        groups = [[side.form for side in each.values()] for each in sides.values()]
        interleave([reads, *groups], rounds, progress)
        for row, each in sides.items():
            record["rows"][row.key] = {
                "title": row.title,
                "nbytes": row.nbytes,
                "tuning": winners.get(row.key),
                "sides": {name: side.record() for name, side in each.items()},
            }
    return record | {"reads": {form.name: form.ms for form in reads}}


def _sides(
    device: OpenDevice, row: Row, x: Array, winner: Record | None, peers: Sequence[Peer]
) -> dict[str, Side]:
    wanted = reference(row, x)
    schedules = {DEFAULT: {}} | ({TUNED: winner["schedule"]} if winner else {})
    sides = {
        name: checked(kernel_form(device, row, x, schedule), wanted, row.tolerance(peer=False))[0]
        for name, schedule in schedules.items()
    }
    for peer in () if row.ordinary else peers:
        if forms := peer.forms(row, x):
            sides[peer.name] = best_form(forms, wanted, row.tolerance(peer=True))
    return sides


def checked(form: Form, wanted: Array, tolerance: float) -> tuple[Side, float]:
    """Runs a form once, which also warms it up. Also returns the milliseconds."""
    settle()
    ms, result = timed(form.run)
    error = relative_error(form.fetch(result), wanted)
    return Side(form, error, error is not None and error <= tolerance), ms


def best_form(forms: Sequence[Form], wanted: Array, tolerance: float) -> Side:
    """The fastest of a peer's forms, among the right ones if it has any."""
    tried = []
    for form in forms:
        side, best = checked(form, wanted, tolerance)
        # A first call may include a compilation, so no form is judged by that alone.
        for _ in range(_AUDITIONS if forms[1:] else int(best > SLOW_MS)):
            settle()
            best = min(best, timed(form.run)[0])
            if best > 1.5 * min((ms for other, ms in tried if other.right), default=inf):
                break
        form.every = SLOW_EVERY if best > SLOW_MS else 1
        tried.append((side, best))
    return min(tried, key=lambda pair: (not pair[0].right, pair[1]))[0]
