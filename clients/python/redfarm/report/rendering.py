"""Fills the templates."""

from collections.abc import Iterable

from markupsafe import Markup

from redfarm.report.entry import Entry
from redfarm.results import Result


def page(entries: Iterable[Entry], title: str) -> str:
    rows = Markup().join(Markup("<p>{}: {}</p>").format(e.name, e.status) for e in entries)
    return Markup("<!doctype html><meta charset=utf-8><title>{}</title>{}").format(title, rows)


def fragment(result: Result) -> str:
    return Markup("<p>{}: {} ms</p>").format(result.name, result.timings.kernel_ms)
