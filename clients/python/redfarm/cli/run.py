"""The `run` command's options."""

from pathlib import Path
from typing import Annotated

import typer

from redfarm.cli.common import AsJson, DeviceName, Files, Server


def run(
    files: Files,
    server: Server = None,
    device: DeviceName = None,
    verify: Annotated[
        bool, typer.Option(help="Check each kernel against a reference, on the device.")
    ] = True,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save each kernel, its data and a script that reruns it."),
    ] = None,
    kernel: Annotated[
        bool | None,
        typer.Option(
            "--kernel/--no-kernel", help="Show each kernel.", show_default="for a single job"
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run spec files: on a farm if one is named, and otherwise on this machine's devices."""
    from redfarm.cli.batch import Batch, load_all

    batch = Batch(load_all(files), out=out, kernel=kernel, as_json=as_json)
    raise typer.Exit(batch.run(server, device, verify))
