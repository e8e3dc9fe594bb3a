"""The `redfarm` command."""

import sys

import typer

from redfarm.cli import servers
from redfarm_model.errors import FarmError, SpecError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for command in (servers.up, servers.serve, servers.worker):
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="redfarm")
    except FarmError as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, SpecError) else 3)
