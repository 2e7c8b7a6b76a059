"""The first release's manual imports `Stats` from here."""

from lowtide.insight.stats import Stats

__all__ = ["Stats"]
