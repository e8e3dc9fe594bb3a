"""Runs this environment's uv with pip's index settings, which uv does not read by itself."""

import ast
import os
import subprocess
import sys
from pathlib import Path

# pip's option -> uv's variable, and what goes between several values.
VARIABLES = {
    "index-url": ("UV_INDEX_URL", " "),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
    "cert": ("SSL_CERT_FILE", " "),
    "client-cert": ("SSL_CLIENT_CERT", " "),
    "proxy": ("ALL_PROXY", " "),
}
# As in pip, a later section overrides an earlier one.
SECTIONS = ("global", "install", ":env:")


def pip_settings() -> dict[str, str]:
    """pip's settings as uv's variables."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    lines = subprocess.check_output(command, text=True).splitlines()
    config = dict(line.split("=", 1) for line in lines)
    return {
        variable: separator.join(ast.literal_eval(value).split())
        for section in SECTIONS
        for option, (variable, separator) in VARIABLES.items()
        if (value := config.get(f"{section}.{option}"))
    }


if __name__ == "__main__":
    uv = Path(sys.executable).with_name("uv")
    # Like pip, trust the system's certificates and look for a version in every index.
    like_pip = {"UV_SYSTEM_CERTS": "true", "UV_INDEX_STRATEGY": "unsafe-best-match"}
    os.execve(uv, [str(uv), *sys.argv[1:]], like_pip | pip_settings() | os.environ)
