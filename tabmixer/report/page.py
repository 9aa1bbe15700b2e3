"""Putting the sections together as one file."""

from base64 import b64encode
from functools import partial
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from tabmixer.atomic import require_ours, write_atomically
from tabmixer.errors import counted
from tabmixer.report.advice import advice
from tabmixer.report.charts import percent
from tabmixer.report.curves import learning_curves
from tabmixer.report.features import features
from tabmixer.report.hyperparameters import hyperparameters
from tabmixer.report.importance import importance
from tabmixer.report.labels import by_label
from tabmixer.report.noise import noise
from tabmixer.report.predictions import predictions
from tabmixer.report.progress import progress
from tabmixer.report.reproduce import reproduce
from tabmixer.report.run import Run, read_run
from tabmixer.report.scores import against_baselines, confirmation
from tabmixer.runs.folder import REPORT_SIGNATURE, RunFolder
from tabmixer.runs.verdict import overlap_warnings, verdict

_SECTIONS = (
    against_baselines,
    advice,
    by_label,
    features,
    progress,
    learning_curves,
    importance,
    hyperparameters,
    confirmation,
    noise,
    predictions,
    reproduce,
)
"""The template finds each one's result under its name."""


def write_report(folder: Path) -> Path:
    """Write report.html in the folder of a finished search, and return its path."""
    return write_page(read_run(RunFolder(folder)))


def write_page(run: Run) -> Path:
    path, page = RunFolder(run.path).report, _render(run)
    require_ours(path, REPORT_SIGNATURE)
    # A file's name need not be valid Unicode.
    write_atomically(path, page.encode(errors="replace"))
    return path


def _render(run: Run) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"figure": _figure, "counted": counted, "percent": percent}
    environment.filters["quoted"] = partial(quote, errors="replace")
    scripts = [get_plotlyjs(), (files(__package__) / "templates" / "report.js").read_text(encoding="utf-8")]
    return environment.get_template("report.html.jinja").render(
        run=run,
        summary=run.summary,
        verdict=verdict(run.summary),
        overlap_warnings=overlap_warnings(run.summary.test_file),
        scripts=scripts,
        policy=_content_security_policy(scripts),
        **{section.__name__: section(run) for section in _SECTIONS},
    )


def _content_security_policy(scripts: list[str]) -> str:
    """No request leaves the page, and no script runs but these. Plotly needs inline styles, and images to export."""
    hashes = " ".join(f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'" for script in scripts)
    return (
        f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; img-src data: blob:; "
        "base-uri 'none'; form-action 'none'"
    )


def _figure(value: Any, digits: int = 5, sign: str = "") -> str:
    if isinstance(value, float):
        return f"{value:{sign}.{digits}g}"
    if type(value) is int:
        return f"{value:,}"
    return "n/a" if value is None else str(value)
