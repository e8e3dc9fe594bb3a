"""The Redis URL, read once for both redis-py and Celery. No message quotes it: it holds secrets."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from redfarm_model.errors import FarmError

_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_OPTIONS = {
    "redis": ("db", "username", "password"),
    "rediss": ("db", "username", "password", *_TLS_FILES),
    "unix": ("db", "username", "password"),
}


@dataclass(frozen=True)
class RedisUrl:
    url: str = field(repr=False)
    """In the one form that redis-py and kombu both read alike, and without the TLS settings."""
    broker: str = field(repr=False)
    tls: dict[str, object]
    """Empty without TLS. Left to itself, kombu would accept any certificate."""


def read_url(text: str) -> RedisUrl:
    try:
        parts = urlsplit(text.strip())
        scheme, options = parts.scheme, dict(parse_qsl(parts.query))
        is_socket = scheme == "unix"
        db = int(options.get("db", not is_socket and parts.path.strip("/")) or 0)
        # A password with a bare /, ? or # ends the host early, and would then show in errors.
        is_cut = "#" in text or ("@" in text and "@" not in parts.netloc and not is_socket)
        if scheme not in _OPTIONS or is_cut or not (parts.path if is_socket else parts.hostname):
            raise ValueError
        port = parts.port or 6379
    except ValueError:
        raise FarmError(
            "the Redis URL is not valid; write redis://HOST:PORT/DB, unix:///PATH or "
            "rediss://:PASSWORD@HOST:PORT/DB, and percent-encode a password's /, ?, # and %"
        ) from None
    if options.keys() - set(_OPTIONS[scheme]):
        raise FarmError(f"a {scheme}:// URL takes only the options {', '.join(_OPTIONS[scheme])}")

    user = unquote(parts.username or "") or options.get("username", "")
    password = unquote(parts.password or "") or options.get("password", "")
    login = f"{quote(user, safe='')}:{quote(password, safe='')}@" if user or password else ""
    if is_socket:
        place = f"{login}{parts.path}"
        return RedisUrl(f"unix://{place}?db={db}", f"redis+socket://{place}?virtual_host={db}", {})
    host = f"[{parts.hostname}]" if ":" in str(parts.hostname) else parts.hostname
    url = f"{scheme}://{login}{host}:{port}/{db}"
    return RedisUrl(url, url, _tls_settings(options) if scheme == "rediss" else {})


def _tls_settings(options: dict[str, str]) -> dict[str, object]:
    files = {name: options[name] for name in _TLS_FILES if name in options}
    for name, path in files.items():
        if not (os.access(path, os.R_OK) and Path(path).is_file()):
            raise FarmError(f"the Redis URL's {name} is not a file that can be read")
    return {**files, "ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
