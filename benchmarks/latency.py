"""How long a small job takes on a warm farm, beside iree-compile and a bare Celery round trip."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import redfarm
from benchmarks.bare_celery import ECHO, QUEUE, echo_app
from benchmarks.options import parser_for
from benchmarks.peers.linalg import IREE_FLAGS, mlir_of
from benchmarks.publish import report, say
from benchmarks.records import ROOT, Record, find_device, new_record
from benchmarks.suite import Row
from benchmarks.timing import Form, interleave
from redfarm_model.dtypes import DType
from redfarm_model.errors import FarmError

WARM_UPS = 2
REPEATS = 10
"""A repeated job is short, so it gets this many times the rounds."""
_PHASES = ("queue", "lower", "build", "input", "verify", "measure")
_PATIENCE = 120


def measure_latency(selector: str, rounds: int, with_peers: bool) -> Record:
    compiler = _iree_compile() if with_peers else None
    device = find_device(selector)
    record = new_record("latency", device, ["celery", *["iree-base-compiler"] * with_peers])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="redfarm-bench-")))
        say("starting a farm with empty caches")
        up = ["redfarm", "up", "--port", "0", "--workers", "1", "--device", device.id]
        ready = stack.enter_context(running([*up, "--data", str(folder / "farm")], folder))
        farm = stack.enter_context(redfarm.connect(ready.removeprefix("listening on ")))
        redis_url = (folder / "farm" / "redis.url").read_text().strip()
        stack.enter_context(running(["benchmarks.bare_celery", redis_url], folder))
        app = stack.enter_context(echo_app(redis_url))

        rows = new_rows(WARM_UPS + rounds)
        results: dict[str, list[redfarm.Result]] = {"new": [], "repeated": []}
        unseen, repeated = iter(rows), redfarm.Spec(**_small_sum(64, 256).fields)

        def job(name: str, spec: redfarm.Spec, samples: int | None) -> None:
            results[name].append(farm.submit(spec, samples=samples).result(_PATIENCE))

        def round_trip() -> None:
            if app.send_task(ECHO, (1,), queue=QUEUE, ignore_result=False).get(_PATIENCE) != 1:
                raise SystemExit("the bare Celery worker gave a wrong reply")

        new = [Form("new", lambda: job("new", redfarm.Spec(**next(unseen).fields), None))]
        new += [_compiling(compiler, rows, folder)] if compiler else []
        again = [Form("repeated", lambda: job("repeated", repeated, 1)), Form("celery", round_trip)]
        for form in (new + again) * WARM_UPS:
            form.run()
        interleave([new], rounds, say, _pause)
        interleave([again], rounds * REPEATS, lambda _: None, _pause)

    check_jobs(results["new"], results["repeated"][WARM_UPS:])
    phases = {
        name: {p: median(getattr(r.timings, f"{p}_ms") for r in each[WARM_UPS:]) for p in _PHASES}
        for name, each in results.items()
    }
    samples = {form.name: form.ms for form in new + again}
    return record | {"rounds": rounds, "ms": samples, "phases": phases}


def new_rows(count: int) -> list[Row]:
    """Row sums whose lengths all differ, and so whose kernels do."""
    lengths = random.Random(0).sample(range(257, 1025 + count), count)
    return [_small_sum(64, length) for length in lengths]


def check_jobs(new: Sequence[redfarm.Result], repeated: Sequence[redfarm.Result]) -> None:
    if not all(result.verified for result in (*new, *repeated)):
        raise SystemExit("a job was not verified")
    sources = {result.source for result in new}
    if len(sources) < len(new) or any(result.timings.build_cached for result in new):
        raise SystemExit("a spec that should be new was found in a cache")


def _small_sum(rows: int, length: int) -> Row:
    return Row("small", "add", DType.F32, (rows, length), (1,))


def _iree_compile() -> str:
    """The program itself: its launcher on PATH would add Python's start to IREE's time."""
    try:
        from iree.compiler.tools.binaries import find_tool
    except ModuleNotFoundError:
        raise SystemExit(
            "iree is not installed; see docs/performance.md, or pass --no-peers"
        ) from None
    return find_tool("iree-compile")


def _compiling(compiler: str, rows: Sequence[Row], folder: Path) -> Form:
    texts = iter([mlir_of(row) for row in rows])
    command = [compiler, "-", *IREE_FLAGS, "-o", str(folder / "sum.vmfb")]
    return Form("iree", lambda: subprocess.run(command, input=next(texts), text=True, check=True))


def _pause() -> float:
    """A worker acknowledges its task after it has replied. The next side should not pay for it."""
    time.sleep(0.005)
    return 0.0


@contextmanager
def running(module: Sequence[str], folder: Path) -> Iterator[str]:
    """Runs a module that prints a line when it is ready, with caches of its own."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("REDFARM_", "CELERY_"))}
    for cache in ("REDFARM_CACHE", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"):
        environment[cache] = str(folder / cache.lower())
    command = [sys.executable, "-m", *module]
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            line = process.stdout.readline().strip() if process.stdout else ""
            if not line:
                raise SystemExit(f"{module[0]} ended with status {process.wait()}")
            yield line
        finally:
            process.terminate()


if __name__ == "__main__":
    options = parser_for("benchmarks.latency", __doc__).parse_args()
    try:
        measured = measure_latency(options.device, options.rounds, not options.no_peers)
        report(measured, options.out, docs=options.docs)
    except (FarmError, OSError) as error:
        sys.exit(str(error))
