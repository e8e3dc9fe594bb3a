"""The options of up, serve and worker."""

import math
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from redfarm_model.errors import SpecError
from redfarm_model.limits import DEFAULT_LIMITS

_LIMITS = "Limits"
_SECURITY = "Security"
_UPKEEP = "Retention, logs and metrics"
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def seconds_of(duration: str, flag: str) -> float:
    typed = duration.strip().lower()
    if typed == "forever":
        return math.inf
    parts = re.fullmatch(r"([0-9.e+]+) *([smhd]?)", typed)
    try:
        seconds = float(parts[1]) * _UNITS[parts[2]] if parts else 0
    except ValueError:
        seconds = 0
    if seconds < 1:
        raise SpecError(
            f"{flag} takes a time from 1 second, such as 90, 30m, 12h or 7d, or 'forever'; "
            f"not {duration[:40]!r}"
        )
    return seconds


Host = Annotated[str, typer.Option(envvar="REDFARM_HOST", help="The address to listen on.")]
Port = Annotated[
    int, typer.Option(envvar="REDFARM_PORT", min=0, max=65535, help="0 picks a free port.")
]
Insecure = Annotated[
    bool,
    typer.Option(
        "--insecure",
        envvar="REDFARM_INSECURE",
        help="Allow a --host beyond loopback without TLS or without tokens.",
        rich_help_panel=_SECURITY,
    ),
]
Redis = Annotated[
    str,
    typer.Option(
        envvar="REDFARM_REDIS",
        metavar="URL",
        help="The farm's Redis: redis://, rediss:// or unix://.",
    ),
]
Artifacts = Annotated[
    str | None,
    typer.Option(
        envvar="REDFARM_ARTIFACTS",
        metavar="DIR|URL",
        help="The folder or s3://BUCKET/PREFIX that the front end and all workers share.",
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
TlsCert = Annotated[
    Path | None,
    typer.Option(
        envvar="REDFARM_TLS_CERT",
        metavar="FILE",
        help="The certificate and its chain, as PEM.",
        rich_help_panel=_SECURITY,
    ),
]
TlsKey = Annotated[
    Path | None,
    typer.Option(
        envvar="REDFARM_TLS_KEY",
        metavar="FILE",
        help="The certificate's key, as PEM.",
        rich_help_panel=_SECURITY,
    ),
]
Tokens = Annotated[
    Path | None,
    typer.Option(
        envvar="REDFARM_TOKENS",
        metavar="FILE",
        help="Who may use the farm: NAME TOKEN on each line.",
        rich_help_panel=_SECURITY,
    ),
]
KeepJobs = Annotated[
    str,
    typer.Option(
        envvar="REDFARM_KEEP_JOBS",
        metavar="TIME",
        help="How long a finished job is kept: 90, 30m, 12h, 7d or forever.",
        rich_help_panel=_UPKEEP,
    ),
]
KeepTensors = Annotated[
    str,
    typer.Option(
        envvar="REDFARM_KEEP_TENSORS",
        metavar="TIME",
        help="How long a tensor that no job needs is kept after its last use.",
        rich_help_panel=_UPKEEP,
    ),
]
MetricsPort = Annotated[
    int | None,
    typer.Option(
        envvar="REDFARM_METRICS_PORT",
        min=0,
        max=65535,
        help="Serve Prometheus metrics on this port.",
        rich_help_panel=_UPKEEP,
    ),
]
MetricsHost = Annotated[
    str,
    typer.Option(
        envvar="REDFARM_METRICS_HOST",
        help="The address for metrics, which have no TLS and need no token.",
        rich_help_panel=_UPKEEP,
    ),
]
LogFormat = Annotated[
    Format,
    typer.Option(
        envvar="REDFARM_LOG_FORMAT",
        case_sensitive=False,
        help="The form of the log's lines.",
        rich_help_panel=_UPKEEP,
    ),
]
DrainSeconds = Annotated[
    float | None,
    typer.Option(
        envvar="REDFARM_DRAIN_SECONDS",
        min=0,
        help="How long running jobs may go on after SIGTERM.",
        show_default="30",
    ),
]
