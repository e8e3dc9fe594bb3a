"""HTML reports: a self-contained page, and a fragment for notebooks."""

from redfarm.report.entry import Entry
from redfarm.report.rendering import fragment, page

__all__ = ["Entry", "fragment", "page"]
