"""The Redis server of a farm on one machine."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from redfarm_model.errors import FarmError
from redfarm_worker.processes import Child


@contextmanager
def private_redis(data: Path) -> Iterator[tuple[Child, str]]:
    """A server to start, and its URL. It persists in `data`, which is locked meanwhile."""
    program = shutil.which("redis-server")
    if program is None:
        raise FarmError(
            "redis-server is not on PATH; install it with 'apt install redis-server' "
            "or 'conda install -c conda-forge redis-server'"
        )
    with ExitStack() as cleanup:
        try:
            data.mkdir(mode=0o700, parents=True, exist_ok=True)
            (data / "redis").mkdir(exist_ok=True)
            lock = cleanup.enter_context((data / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FarmError(f"another farm is using {data}; choose another --data") from None
        except FileExistsError as error:
            raise FarmError(f"{error.filename} is not a folder; choose another --data") from None
        except OSError as error:
            raise FarmError(f"cannot keep the farm's data in {data}: {error.strerror}") from None

        # No TCP port: only this user can connect. A socket's path must fit in about 100 bytes,
        # which `data` need not.
        socket = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(prefix="redfarm-")), "redis"
        )
        url = f"unix://{socket}"
        (data / "redis.url").write_text(f"{url}\n", encoding="utf-8")
        cleanup.callback((data / "redis.url").unlink, missing_ok=True)
        command = [
            *(program, "--port", "0", "--unixsocket", str(socket), "--unixsocketperm", "700"),
            *("--dir", str(data / "redis"), "--appendonly", "yes", "--save", ""),
            # With everysec, Redis acknowledges writes that it holds back during a sync, and a kill
            # loses them. With always, a small job would wait for the disk several times.
            *("--appendfsync", "no"),
            # An older Redis cannot read a newer one's snapshot, but can read its commands.
            *("--aof-use-rdb-preamble", "no"),
        ]
        ready = "(?i)ready to accept connections"
        yield Child("redis-server", command, ready, inherits=[lock.fileno()], quiet=True), url
