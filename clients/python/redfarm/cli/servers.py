"""The commands that run a farm or its parts: up, serve and worker."""

import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from redfarm.cli import server_options as flags
from redfarm_model.errors import FarmError
from redfarm_model.limits import DEFAULT_LIMITS, Limits

_HOST = "127.0.0.1"
_PORT = 50051
_REDIS = "redis://127.0.0.1:6379/0"
_GRACE_SECONDS = 60.0
_KEEP_JOBS = "7d"
_KEEP_TENSORS = "1d"


def up(
    context: typer.Context,
    port: flags.Port = _PORT,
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
    artifacts: flags.Artifacts = None,
    device: flags.Devices = None,
    drain_seconds: flags.DrainSeconds = None,
    host: flags.Host = _HOST,
    tls_cert: flags.TlsCert = None,
    tls_key: flags.TlsKey = None,
    tokens: flags.Tokens = None,
    insecure: flags.Insecure = False,
    keep_jobs: flags.KeepJobs = _KEEP_JOBS,
    keep_tensors: flags.KeepTensors = _KEEP_TENSORS,
    metrics_port: flags.MetricsPort = None,
    metrics_host: flags.MetricsHost = _HOST,
    log_format: flags.LogFormat = flags.Format.TEXT,
    max_rank: flags.MaxRank = DEFAULT_LIMITS.rank,
    max_tensor_bytes: flags.MaxTensorBytes = DEFAULT_LIMITS.tensor_bytes,
    max_expression_characters: flags.MaxExpressionCharacters = DEFAULT_LIMITS.expression_characters,
    max_expression_depth: flags.MaxExpressionDepth = DEFAULT_LIMITS.expression_depth,
    max_job_seconds: flags.MaxJobSeconds = DEFAULT_LIMITS.job_seconds,
    max_waiting_jobs: flags.MaxWaitingJobs = DEFAULT_LIMITS.waiting_jobs,
    grace_seconds: flags.GraceSeconds = _GRACE_SECONDS,
) -> None:
    """Run a whole farm on this machine: Redis, the front end and workers."""
    with _needs_extras("up", "service,worker,local"):
        from redfarm_service.access import read_access
        from redfarm_worker.launch import run_farm
    # Bad settings are refused here, before anything starts.
    read_access(host, tls_cert, tls_key, tokens, insecure=insecure)
    _retention(keep_jobs, keep_tensors)
    _export(artifacts=artifacts, drain_seconds=drain_seconds, log_format=log_format)
    front_end = [sys.executable, "-P", "-m", "redfarm", "serve", *["--insecure"] * insecure]
    for name in inspect.signature(serve).parameters:
        value = context.params.get(name)
        if value is not None and name not in ("artifacts", "insecure", "log_format"):
            front_end.append(f"--{name.replace('_', '-')}={value}")
    run_farm(data or _default_data(), front_end, device or [], workers)


def serve(
    port: flags.Port = _PORT,
    redis: flags.Redis = _REDIS,
    artifacts: flags.Artifacts = None,
    host: flags.Host = _HOST,
    tls_cert: flags.TlsCert = None,
    tls_key: flags.TlsKey = None,
    tokens: flags.Tokens = None,
    insecure: flags.Insecure = False,
    keep_jobs: flags.KeepJobs = _KEEP_JOBS,
    keep_tensors: flags.KeepTensors = _KEEP_TENSORS,
    metrics_port: flags.MetricsPort = None,
    metrics_host: flags.MetricsHost = _HOST,
    log_format: flags.LogFormat = flags.Format.TEXT,
    max_rank: flags.MaxRank = DEFAULT_LIMITS.rank,
    max_tensor_bytes: flags.MaxTensorBytes = DEFAULT_LIMITS.tensor_bytes,
    max_expression_characters: flags.MaxExpressionCharacters = DEFAULT_LIMITS.expression_characters,
    max_expression_depth: flags.MaxExpressionDepth = DEFAULT_LIMITS.expression_depth,
    max_job_seconds: flags.MaxJobSeconds = DEFAULT_LIMITS.job_seconds,
    max_waiting_jobs: flags.MaxWaitingJobs = DEFAULT_LIMITS.waiting_jobs,
    grace_seconds: flags.GraceSeconds = _GRACE_SECONDS,
) -> None:
    """Run a farm's gRPC front end."""
    with _needs_extras("serve", "service"):
        from redfarm_service.access import read_access
        from redfarm_service.server import Settings, run_front_end

        artifacts = artifacts or str(_default_data() / "artifacts")
    access = read_access(host, tls_cert, tls_key, tokens, insecure=insecure)
    _export(log_format=log_format)
    limits = Limits(
        rank=max_rank,
        tensor_bytes=max_tensor_bytes,
        expression_characters=max_expression_characters,
        expression_depth=max_expression_depth,
        job_seconds=max_job_seconds,
        waiting_jobs=max_waiting_jobs,
    )
    keep_job_seconds, keep_tensor_seconds = _retention(keep_jobs, keep_tensors)
    settings = Settings(
        host=host,
        port=port,
        access=access,
        redis_url=redis,
        artifacts=artifacts,
        limits=limits,
        grace_seconds=grace_seconds,
        keep_job_seconds=keep_job_seconds,
        keep_tensor_seconds=keep_tensor_seconds,
        metrics_host=metrics_host,
        metrics_port=metrics_port,
    )
    run_front_end(settings)


def worker(
    redis: flags.Redis = _REDIS,
    artifacts: flags.Artifacts = None,
    device: flags.Devices = None,
    name: Annotated[
        str | None,
        typer.Option(
            envvar="REDFARM_NAME",
            help="What the farm calls this host.",
            show_default="the host's name",
        ),
    ] = None,
    drain_seconds: flags.DrainSeconds = None,
    log_format: flags.LogFormat = flags.Format.TEXT,
) -> None:
    """Serve this host's devices to a farm, with one Celery worker for each."""
    with _needs_extras("worker", "worker"):
        from redfarm_worker.launch import run_workers
    _export(drain_seconds=drain_seconds, log_format=log_format)
    run_workers(redis, artifacts or str(_default_data() / "artifacts"), device or [], name)


def _retention(jobs: str, tensors: str) -> tuple[float, float]:
    return flags.seconds_of(jobs, "--keep-jobs"), flags.seconds_of(tensors, "--keep-tensors")


def _export(**settings: object) -> None:
    """These are read from the environment, by this process and by those that it starts."""
    for name, value in settings.items():
        if value is not None:
            os.environ[f"REDFARM_{name.upper()}"] = str(value)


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
