"""Who may use the farm: TLS, and named bearer tokens. No message quotes a secret.

Nor does one quote the path of a secret file, since people paste the secret in its place.
"""

import hashlib
import hmac
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import grpc

from redfarm_model.errors import FarmError, SpecError
from redfarm_proto.access import TOKEN_RULE, is_loopback, is_token

_MAX_FILE_BYTES = 1 << 20


class TokenError(FarmError):
    """A call has no token, or one that the farm does not know."""


class Tokens:
    def __init__(self, names: Mapping[str, str]) -> None:
        """`names` has each token's name."""
        self._names = [(_hashed(token), name) for token, name in names.items()]

    def name_of(self, authorization: str) -> str:
        """Compares hashes, and always all of them, so the time says nothing about any token."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise TokenError("this farm needs a token, as 'authorization: Bearer TOKEN'")
        given = _hashed(token.strip())
        matches = [name for known, name in self._names if hmac.compare_digest(known, given)]
        if not matches:
            raise TokenError("this farm does not know the token")
        return matches[0]


@dataclass(frozen=True)
class Access:
    tls: grpc.ServerCredentials | None
    tokens: Tokens | None


def read_access(
    host: str, certificate: Path | None, key: Path | None, tokens: Path | None, *, insecure: bool
) -> Access:
    if bool(certificate) != bool(key):
        raise SpecError("TLS needs both --tls-cert and --tls-key", "tls_cert" if key else "tls_key")
    lacking = [*["--tls-cert", "--tls-key"] * (not key), *["--tokens"] * (not tokens)]
    if lacking and not (is_loopback(host) or insecure):
        raise SpecError(
            f"--host {host} is not a loopback address, so the farm needs TLS and tokens; give "
            f"{', '.join(lacking)}, or add --insecure to do without",
            "host",
        )
    return Access(
        _read_tls(certificate, key) if certificate and key else None,
        parse_tokens(_read(tokens, "--tokens")) if tokens else None,
    )


def parse_tokens(content: bytes) -> Tokens:
    """Each line is NAME TOKEN. A name may have several, so that one can replace another."""
    names: dict[str, str] = {}
    spellings: dict[str, str] = {}
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    for number, line in enumerate(content.decode(encoding, "replace").splitlines(), 1):
        words = re.split(r"(?:^|\s)#", line)[0].split()
        if not words:
            continue
        name, token = words[0], words[-1]
        if len(words) != 2:
            fault = "write a name, a space and a token"
        elif not re.fullmatch(r"\w[\w.@-]{0,63}", name, re.ASCII):
            fault = "a name has up to 64 letters, digits, dots, dashes and @"
        elif not is_token(token):
            fault = f"a token has {TOKEN_RULE}; 'openssl rand -hex 32' makes one"
        elif token in names:
            fault = "an earlier line has the same token"
        elif spellings.setdefault(name.lower(), name) != name:
            # Some file systems would give the two one folder.
            fault = "an earlier name differs from this one only in case"
        else:
            names[token] = name
            continue
        raise SpecError(f"line {number} of the --tokens file: {fault}", "tokens")
    if not names:
        raise SpecError("the --tokens file has no token; write NAME TOKEN on each line", "tokens")
    return Tokens(names)


def _read_tls(certificate: Path, key: Path) -> grpc.ServerCredentials:
    def refuse_passphrase() -> NoReturn:
        raise SpecError("the --tls-key has a passphrase; 'openssl pkey' removes it", "tls_key")

    pair = _read(key, "--tls-key"), _read(certificate, "--tls-cert")
    try:  # gRPC would only say that it cannot bind.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
            certificate.expanduser(), key.expanduser(), refuse_passphrase
        )
    except ssl.SSLError:
        raise SpecError(
            "--tls-cert and --tls-key must be a certificate and its own key, both as PEM", "tls_key"
        ) from None
    return grpc.ssl_server_credentials([pair])


def _read(path: Path, flag: str) -> bytes:
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SpecError(f"cannot read the {flag} file: {error.strerror}") from None
    if len(content) > _MAX_FILE_BYTES:
        raise SpecError(f"the {flag} file is past the limit of 1 MiB")
    return content


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
