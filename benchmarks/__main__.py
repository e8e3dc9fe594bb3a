"""Tunes the suite, then times it beside the memory limit and the peers."""

import sys
from argparse import ArgumentTypeError, Namespace

from benchmarks.measure import measure_suite
from benchmarks.options import parser_for, positive
from benchmarks.publish import report, say
from benchmarks.records import find_device
from benchmarks.suite import CPU_MIB, GPU_MIB, ROWS, select_rows
from benchmarks.summary import Summary
from benchmarks.winners import Winners
from redfarm_compiler.streaming import GRAIN_BYTES
from redfarm_model.errors import FarmError
from redfarm_runner.device import open_device


def main(options: Namespace) -> None:
    device = find_device(options.device)
    mib = options.mib or (GPU_MIB if device.type == "gpu" else CPU_MIB)
    rows = select_rows(options.rows, mib)
    options.out.mkdir(parents=True, exist_ok=True)
    winners = Winners(options.out / "winners.json", device)
    untuned = [row for row in rows if options.retune or not winners.of(row)]
    if untuned and not options.no_tune:
        winners.tune(untuned, options.tune_seconds, say)
    if options.tune_only:
        return
    record = measure_suite(
        open_device(device.id),
        rows,
        {row.key: winners.of(row) for row in rows},
        mib=mib,
        rounds=options.rounds,
        with_peers=not options.no_peers,
        progress=say,
    )
    report(record, options.out, docs=options.docs)
    if wrong := Summary(record).wrong():
        sys.exit(f"redfarm's result is wrong on: {', '.join(wrong)}")


def parse() -> Namespace:
    parser = parser_for("benchmarks", __doc__)
    add = parser.add_argument
    add("--rows", type=_row_keys, default=[], help=f"some of: {', '.join(ROWS)}; or sums")
    add("--mib", type=_mib, help=f"a row's size (default: {CPU_MIB}; on a GPU, {GPU_MIB})")
    add("--tune-seconds", type=positive, metavar="N", help="a search's budget")
    add("--retune", action="store_true", help="also tune the rows that have a kept winner")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--no-tune", action="store_true", help="tune nothing; kept winners are still measured")
    either("--tune-only", action="store_true", help="measure nothing")
    return parser.parse_args()


def _row_keys(text: str) -> list[str]:
    keys = []
    for key in text.lower().replace(",", " ").split():
        if key == "sums":
            keys += [row.key for row in ROWS.values() if row.is_f32_sum and not row.ordinary]
        elif key in ROWS:
            keys.append(key)
        else:
            raise ArgumentTypeError(f"no row {key!r}; the rows are {', '.join(ROWS)}")
    return keys


def _mib(text: str) -> int:
    if (positive(text) << 20) % GRAIN_BYTES:
        raise ArgumentTypeError(f"expected a multiple of {GRAIN_BYTES >> 20}, not {text}")
    return int(text)


if __name__ == "__main__":
    try:
        main(parse())
    except (FarmError, OSError) as error:
        sys.exit(str(error))
