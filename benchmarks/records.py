"""The raw results of a run, as JSON. Tables and charts are made from these alone."""

import json
import platform
import subprocess
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.timing import cores
from redfarm_proto.routing import select_devices
from redfarm_proto.v1.job_pb2 import Device
from redfarm_runner.supervisor import list_devices

Record = dict[str, Any]
ROOT = Path(__file__).resolve().parents[1]
OUT = ROOT / ".redfarm" / "benchmarks"


def find_device(selector: str) -> Device:
    return select_devices(list_devices(), selector)[0]


def new_record(kind: str, device: Device, packages: Iterable[str]) -> Record:
    git = ["git", "-C", str(ROOT), "describe", "--always", "--dirty"]
    described = ("id", "name", "platform", "driver", "type", "family")
    return {
        "version": 1,
        "kind": kind,
        "date": datetime.now(UTC).date().isoformat(),
        "commit": subprocess.run(git, capture_output=True, text=True).stdout.strip(),
        "device": {name: getattr(device, name) for name in described},
        "host": f"{cores()} {platform.machine()} cores, Python {platform.python_version()}",
        "packages": {name: metadata.version(name) for name in sorted(packages)},
    }


def stem_of(record: Record) -> str:
    return f"{record['kind']}-{record['device']['id'].replace(':', '-')}"


def read_record(path: Path) -> Record:
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise SystemExit(f"{path}: not JSON ({error}); remove it") from None
    if not isinstance(record, dict) or record.get("version") != 1:
        raise SystemExit(f"{path}: not of format version 1; remove it")
    return record


def write_record(record: Record, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem_of(record)}.json"
    path.write_text(json.dumps(record, allow_nan=False) + "\n")
    return path
