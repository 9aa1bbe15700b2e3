"""Showing a run: report.html and the dashboard. Both read the run's folder and nothing else."""

from tabmixer.report.page import write_report

__all__ = ["write_report"]
