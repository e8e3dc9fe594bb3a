"""The connection to Redis, its Lua scripts, and the version of what is stored there."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from redfarm_model.errors import FarmError

FORMAT = 1
LEASE_SECONDS = 5.0
SOCKET_SECONDS = 3.0


class StoreError(FarmError):
    """Redis is away, or refused a command. Trying again later may work."""


def key(*parts: str) -> str:
    return ":".join(("redfarm", *parts))


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise StoreError(f"the farm cannot use its Redis: {error}") from error


class Database:
    """Safe to share between threads. Calls fail fast; callers decide whether to try again."""

    def __init__(self, url: str) -> None:
        try:
            self.client = redis.Redis.from_url(
                url,
                socket_timeout=SOCKET_SECONDS,
                socket_connect_timeout=SOCKET_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
        except ValueError:
            # Not quoted, since it may hold a password.
            raise FarmError(
                "the Redis URL is not valid; write redis://HOST:PORT/DB or unix:///PATH"
            ) from None
        sources = {
            file.name.removesuffix(".lua"): file.read_text(encoding="utf-8")
            for file in (files("redfarm_store") / "lua").iterdir()
            if file.name.endswith(".lua")
        }
        common = sources.pop("common")
        self._scripts = {
            name: self.client.register_script(common + source) for name, source in sources.items()
        }
        try:
            self._check_format()
        except StoreError as error:
            raise StoreError(
                f"{str(error).rstrip('.')}; give a running one with --redis, or use 'redfarm up'"
            ) from error

    def script(self, name: str, *arguments: str | bytes | float) -> Any:
        with store_errors():
            return self._scripts[name](args=arguments)

    def command(self, *words: str | float) -> Any:
        with store_errors():
            return self.client.execute_command(*words)  # type: ignore[no-untyped-call]

    def close(self) -> None:
        self.client.close()

    def _check_format(self) -> None:
        self.command("SETNX", key("format"), FORMAT)
        found = self.command("GET", key("format")).decode(errors="replace")
        if found != str(FORMAT):
            raise FarmError(
                f"this Redis holds a farm in format {found}, and this release reads format "
                f"{FORMAT}; upgrade redfarm"
            )
