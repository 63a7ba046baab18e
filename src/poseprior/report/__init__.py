"""Showing what refining changed: the HTML report, overlays and figures."""

from poseprior.report.excerpt import frames_to_relabel
from poseprior.report.page import write_report

__all__ = ["frames_to_relabel", "write_report"]
