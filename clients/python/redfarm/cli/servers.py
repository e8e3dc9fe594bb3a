"""The commands that run a farm or its parts: up, serve and worker."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from redfarm_model.errors import FarmError
from redfarm_model.limits import DEFAULT_LIMITS, Limits

_HOST = "127.0.0.1"
_PORT = 50051
_REDIS = "redis://127.0.0.1:6379/0"
_GRACE_SECONDS = 60.0
_LIMITS = "Limits"

Host = Annotated[str, typer.Option(envvar="REDFARM_HOST", help="The address to listen on.")]
Port = Annotated[
    int, typer.Option(envvar="REDFARM_PORT", min=0, max=65535, help="0 picks a free port.")
]
Insecure = Annotated[
    bool,
    typer.Option(
        "--insecure",
        envvar="REDFARM_INSECURE",
        help="Allow a --host beyond loopback, where anyone who reaches it can use the farm.",
    ),
]
Redis = Annotated[
    str,
    typer.Option(
        envvar="REDFARM_REDIS", metavar="URL", help="The farm's Redis: redis:// or unix://."
    ),
]
Artifacts = Annotated[
    str | None,
    typer.Option(
        envvar="REDFARM_ARTIFACTS",
        metavar="DIR",
        help="The folder for tensors that the front end and all workers share.",
        show_default="in your data folder",
    ),
]
Devices = Annotated[
    list[str] | None,
    typer.Option(
        "--device",
        help="Serve only these devices: an id, a class, cpu, gpu or part of a name. Repeatable.",
    ),
]
MaxRank = Annotated[
    int,
    typer.Option(
        envvar="REDFARM_MAX_RANK",
        min=1,
        max=DEFAULT_LIMITS.rank,
        help="The most dimensions of a tensor.",
        rich_help_panel=_LIMITS,
    ),
]
MaxTensorBytes = Annotated[
    int,
    typer.Option(
        envvar="REDFARM_MAX_TENSOR_BYTES",
        min=1,
        max=DEFAULT_LIMITS.tensor_bytes,
        help="The largest tensor.",
        rich_help_panel=_LIMITS,
    ),
]
MaxExpressionCharacters = Annotated[
    int,
    typer.Option(
        envvar="REDFARM_MAX_EXPRESSION_CHARACTERS",
        min=1,
        max=DEFAULT_LIMITS.expression_characters,
        help="The longest map or combine.",
        rich_help_panel=_LIMITS,
    ),
]
MaxExpressionDepth = Annotated[
    int,
    typer.Option(
        envvar="REDFARM_MAX_EXPRESSION_DEPTH",
        min=1,
        max=DEFAULT_LIMITS.expression_depth,
        help="The deepest nesting in a map or combine.",
        rich_help_panel=_LIMITS,
    ),
]
MaxJobSeconds = Annotated[
    float,
    typer.Option(
        envvar="REDFARM_MAX_JOB_SECONDS",
        min=0.001,
        help="The longest that a job may run.",
        rich_help_panel=_LIMITS,
    ),
]
MaxWaitingJobs = Annotated[
    int,
    typer.Option(
        envvar="REDFARM_MAX_WAITING_JOBS",
        min=1,
        help="The most jobs that may wait.",
        rich_help_panel=_LIMITS,
    ),
]
GraceSeconds = Annotated[
    float,
    typer.Option(
        envvar="REDFARM_GRACE_SECONDS",
        min=0,
        help="How long a job waits after its last device has left.",
        rich_help_panel=_LIMITS,
    ),
]


def up(
    port: Port = _PORT,
    workers: Annotated[
        int | None,
        typer.Option(
            envvar="REDFARM_WORKERS",
            min=1,
            max=256,
            help="How many workers; they take the GPUs, or else all devices, in turn.",
            show_default="one for each device",
        ),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            envvar="REDFARM_DATA",
            metavar="DIR",
            help="Where jobs, results and tensors are kept.",
            show_default="in your data folder",
        ),
    ] = None,
    device: Devices = None,
    host: Host = _HOST,
    insecure: Insecure = False,
    max_rank: MaxRank = DEFAULT_LIMITS.rank,
    max_tensor_bytes: MaxTensorBytes = DEFAULT_LIMITS.tensor_bytes,
    max_expression_characters: MaxExpressionCharacters = DEFAULT_LIMITS.expression_characters,
    max_expression_depth: MaxExpressionDepth = DEFAULT_LIMITS.expression_depth,
    max_job_seconds: MaxJobSeconds = DEFAULT_LIMITS.job_seconds,
    max_waiting_jobs: MaxWaitingJobs = DEFAULT_LIMITS.waiting_jobs,
    grace_seconds: GraceSeconds = _GRACE_SECONDS,
) -> None:
    """Run a whole farm on this machine: Redis, the front end and workers."""
    with _needs_extras("up", "service,worker,local"):
        from redfarm_service.server import check_host
        from redfarm_worker.launch import run_farm
    check_host(host, insecure)
    front_end = [
        *(sys.executable, "-P", "-m", "redfarm", "serve"),
        f"--host={host}",
        f"--port={port}",
        f"--max-rank={max_rank}",
        f"--max-tensor-bytes={max_tensor_bytes}",
        f"--max-expression-characters={max_expression_characters}",
        f"--max-expression-depth={max_expression_depth}",
        f"--max-job-seconds={max_job_seconds}",
        f"--max-waiting-jobs={max_waiting_jobs}",
        f"--grace-seconds={grace_seconds}",
        *(["--insecure"] if insecure else []),
    ]
    run_farm(data or _default_data(), front_end, device or [], workers)


def serve(
    port: Port = _PORT,
    redis: Redis = _REDIS,
    artifacts: Artifacts = None,
    host: Host = _HOST,
    insecure: Insecure = False,
    max_rank: MaxRank = DEFAULT_LIMITS.rank,
    max_tensor_bytes: MaxTensorBytes = DEFAULT_LIMITS.tensor_bytes,
    max_expression_characters: MaxExpressionCharacters = DEFAULT_LIMITS.expression_characters,
    max_expression_depth: MaxExpressionDepth = DEFAULT_LIMITS.expression_depth,
    max_job_seconds: MaxJobSeconds = DEFAULT_LIMITS.job_seconds,
    max_waiting_jobs: MaxWaitingJobs = DEFAULT_LIMITS.waiting_jobs,
    grace_seconds: GraceSeconds = _GRACE_SECONDS,
) -> None:
    """Run a farm's gRPC front end."""
    with _needs_extras("serve", "service"):
        from redfarm_service.server import Settings, check_host, run_front_end

        artifacts = artifacts or str(_default_data() / "artifacts")
    check_host(host, insecure)
    limits = Limits(
        rank=max_rank,
        tensor_bytes=max_tensor_bytes,
        expression_characters=max_expression_characters,
        expression_depth=max_expression_depth,
        job_seconds=max_job_seconds,
        waiting_jobs=max_waiting_jobs,
    )
    run_front_end(Settings(host, port, redis, artifacts, limits, grace_seconds))


def worker(
    redis: Redis = _REDIS,
    artifacts: Artifacts = None,
    device: Devices = None,
    name: Annotated[
        str | None,
        typer.Option(
            envvar="REDFARM_NAME",
            help="What the farm calls this host.",
            show_default="the host's name",
        ),
    ] = None,
) -> None:
    """Serve this host's devices to a farm, with one Celery worker for each."""
    with _needs_extras("worker", "worker"):
        from redfarm_worker.launch import run_workers
    run_workers(redis, artifacts or str(_default_data() / "artifacts"), device or [], name)


def _default_data() -> Path:
    from platformdirs import user_data_path

    return user_data_path("redfarm") / "farm"


@contextmanager
def _needs_extras(command: str, extras: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise FarmError(
            f"'redfarm {command}' needs the module {error.name}, which is not installed; "
            f'in a clone of redfarm, run: pip install ".[{extras}]"'
        ) from None
