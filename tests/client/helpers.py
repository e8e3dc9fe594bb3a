"""What the client's tests share."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from redfarm_proto.arrays import array_from

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests" / "cases.yaml"
EXAMPLES = ROOT / "examples"
COMMAND = [sys.executable, "-m", "redfarm"]

# Runs for minutes unless it is stopped.
ENDLESS = {"kind": "add", "dtype": "f32", "shape": [1 << 24], "verify": False, "samples": 100_000}


def cli(*arguments, cwd=None, **environment):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
        timeout=200,
    )


def python_without(modules, code, *arguments, cwd=None, **environment):
    """Runs `code` in a process in which these top-level modules cannot be imported."""
    start = f"import sys; sys.modules.update(dict.fromkeys({sorted(modules)})); {code}"
    return subprocess.run(
        [sys.executable, "-c", start, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
        timeout=200,
    )


def one_line(finished, status):
    assert (finished.returncode, finished.stdout) == (status, "")
    [line] = finished.stderr.splitlines()
    return line


def records(stdout):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in stdout.splitlines()]


def message_of(spec):
    """What would be sent for a spec whose tensors are small."""
    return spec._checked.encode(store=None)


def input_of(spec):
    return array_from(message_of(spec).inputs["x"].tensor)


@contextmanager
def dead_address(*, listening=False):
    """A port of our own that refuses connections, or that takes them and stays silent."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        yield f"127.0.0.1:{held.getsockname()[1]}"
