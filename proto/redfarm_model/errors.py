"""The errors that every part may raise."""

from collections.abc import Iterable
from difflib import get_close_matches


class FarmError(Exception):
    """The base of every error that redfarm raises on purpose."""


class SpecError(FarmError):
    """A spec was refused. `field` names the field at fault, with dots for nested ones."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


def unknown_name(what: str, name: str, known: Iterable[str], field: str) -> SpecError:
    """An error that suggests the nearest known name, or else lists them all."""
    choices = list(known)
    near = get_close_matches(name.lower()[:100], choices, n=1, cutoff=0.7)
    hint = f"did you mean '{near[0]}'?" if near else f"choose from {', '.join(choices)}"
    return SpecError(f"unknown {what} {name[:100]!r}; {hint}", field)
