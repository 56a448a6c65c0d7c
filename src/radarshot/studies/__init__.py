"""Reproduces the experiments of the papers that radarshot implements."""

from radarshot.studies.results import Findings
from radarshot.studies.runner import reproduce

__all__ = ["Findings", "reproduce"]
