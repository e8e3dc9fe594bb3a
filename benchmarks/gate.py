"""How often `redfarm check --base` fails a slower layout, and how often an equally fast one."""

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.latency import running
from benchmarks.options import positive
from benchmarks.publish import say
from benchmarks.records import OUT, Record, find_device, new_record, write_record
from redfarm_model.errors import FarmError


def _row_sums(rows: int = 16, steps: int = 1, elements: int = 1, unroll: int = 4) -> str:
    layout = {"batch_tile": [rows, steps], "thread_tile": [1, 16], "element_tile": [1, elements]}
    spec = {"name": "row-sums", "kind": "add", "dtype": "f32", "shape": [1024, 1024], "axes": [1]}
    return json.dumps(spec | {"layout": layout, "subgroup_size": 16, "unroll": unroll, "split": 1})


# Chosen on Intel's CPU runtime. Elsewhere, read the measured ratios before the counts.
BASE = _row_sums()
SLOWER = [_row_sums(elements=2)]
EQUAL = [_row_sums(rows=32), _row_sums(steps=2, unroll=2)]
FEWEST_CAUGHT, MOST_FALSE = 19 / 20, 1 / 50


class Repository:
    def __init__(self, folder: Path, server: str) -> None:
        self._folder, self._server = folder, server
        folder.mkdir()
        self._git("init")
        self._commit(BASE)
        self._git("tag", "base")

    def check(self, spec: str) -> dict[str, Any]:
        """Commits the spec and checks it. Ends the benchmark unless two kernels were timed."""
        self._commit(spec)
        command = [sys.executable, "-m", "redfarm", "check", ".", "--base", "base", "--json"]
        started = time.monotonic()
        done = subprocess.run(
            [*command, "--server", self._server], cwd=self._folder, capture_output=True, text=True
        )
        row = json.loads(done.stdout or "{}")
        timed = row.get("verified") and row["diff"] and (row["comparison"] or {}).get("samples_ms")
        if not timed or done.returncode != (row["verdict"] == "slower"):
            raise SystemExit(f"the check compared nothing: {row.get('error')}\n{done.stderr}")
        return {
            **{key: row["comparison"][key] for key in ("ratio", "low", "high")},
            "verdict": row["verdict"],
            "failed": bool(done.returncode),
            "seconds": time.monotonic() - started,
            "load": os.getloadavg()[0],
        }

    def _commit(self, spec: str) -> None:
        (self._folder / "row_sums.json").write_text(spec)
        self._git("add", ".")
        self._git("commit", "--allow-empty", "-m", "Set the layout")

    def _git(self, *arguments: str) -> None:
        git = ["git", "-c", "user.name=gate", "-c", "user.email=gate@example.invalid"]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        environment["GIT_CONFIG_GLOBAL"] = os.devnull  # no signing, and no hooks
        subprocess.run(
            [*git, *arguments], cwd=self._folder, env=environment, check=True, capture_output=True
        )


def measure_gate(selector: str, slower_runs: int, equal_runs: int) -> Record:
    device = find_device(selector)
    record = new_record("gate", device, [])
    with tempfile.TemporaryDirectory(prefix="redfarm-bench-") as name:
        folder = Path(name)
        up = ["redfarm", "up", "--port", "0", "--workers", "1", "--device", device.id]
        with running([*up, "--data", str(folder / "farm")], folder) as ready:
            repository = Repository(folder / "repository", ready.removeprefix("listening on "))
            for case, specs, count in ("slower", SLOWER, slower_runs), ("equal", EQUAL, equal_runs):
                record[case] = []
                for number, spec in enumerate(islice(cycle(specs), count), 1):
                    record[case].append(run := repository.check(spec))
                    interval = "{ratio:.2f} ({low:.2f} to {high:.2f})".format_map(run)
                    say(f"{case} {number}/{count}: {interval}, {run['verdict']}")
    return record


def summary(case: str, runs: Sequence[dict[str, Any]]) -> str:
    def spread(key: str) -> str:
        values = [run[key] for run in runs]
        return f"{key} {median(values):.2f} ({min(values):.2f} to {max(values):.2f})"

    verdicts = Counter(run["verdict"] for run in runs)
    return (
        f"{case}: {sum(run['failed'] for run in runs)} of {len(runs)} failed; "
        f"{', '.join(f'{count} {verdict}' for verdict, count in verdicts.most_common())}; "
        f"{'; '.join(map(spread, ('ratio', 'seconds', 'load')))}"
    )


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.gate", description=__doc__)
    add = parser.add_argument
    add("--device", default="", help="an id, cpu, gpu or part of a name (default: the first)")
    add("--slower", type=positive, default=20, help="runs of the slower layout (default: 20)")
    add("--equal", type=positive, default=50, help="runs of the equal ones (default: 50)")
    add("--out", type=Path, default=OUT, metavar="DIR", help="default: .redfarm/benchmarks")
    options = parser.parse_args()
    record = measure_gate(options.device, options.slower, options.equal)
    say(f"wrote {write_record(record, options.out)}")
    failed = {}
    for case in ("slower", "equal"):
        print(summary(case, record[case]))
        failed[case] = sum(run["failed"] for run in record[case]) / len(record[case])
    if failed["slower"] < FEWEST_CAUGHT or failed["equal"] > MOST_FALSE:
        sys.exit("missed the target: at least 19 in 20 slower runs fail, and at most 1 in 50 equal")


if __name__ == "__main__":
    try:
        main()
    except (FarmError, OSError) as error:
        sys.exit(str(error))
