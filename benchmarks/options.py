"""The flags that both benchmarks take."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from benchmarks.records import OUT


def parser_for(module: str, description: str | None) -> ArgumentParser:
    parser = ArgumentParser(f"python -m {module}", description=description)
    add = parser.add_argument
    add("--device", default="", help="an id, cpu, gpu or part of a name (default: the first)")
    add("--rounds", type=positive, default=31, help="interleaved rounds (default: 31)")
    add("--no-peers", action="store_true", help="measure only what needs no peer installed")
    add("--out", type=Path, default=OUT, metavar="DIR", help="default: .redfarm/benchmarks")
    add("--docs", action="store_true", help="also rewrite this device's part of the docs")
    return parser


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)
