"""What clients and front ends must agree on about tokens."""

import ipaddress
import re

TOKEN_RULE = "16 to 512 ASCII characters with no space"


def is_token(text: str) -> bool:
    return re.fullmatch(r"[!-~]{16,512}", text) is not None


def is_loopback(host: str) -> bool:
    """By its text alone: what another name resolves to can change."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
