"""The tables and the verdict that end a command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from tabmixer.metrics import HIGHER_IS_BETTER, METRICS
from tabmixer.report.commands import format_path
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.summary import Stages, Summary
from tabmixer.runs.verdict import CUT_SHORT, overlap_warnings, test_scores, verdict

if TYPE_CHECKING:
    from tabmixer.evaluation import formats


def print_summary(summary: Summary, out: Path, next_search: str) -> None:
    console, winner, ensemble = _console(), summary.winner, summary.ensemble

    def say(text: str = "", style: str | None = None) -> None:
        console.print(text, style=style, soft_wrap=True)

    counts = ", ".join(f"{count} {state}" for state, count in sorted(summary.trials.items()))
    if summary.weighted_by:
        say(f"\nScores are weighted by {summary.weighted_by}.")
    say(f"\nTrials: {counts}. Held-out KL (mean predictor: {summary.held_out_mean_predictor_kl:.5g}):")
    if summary.stages:
        console.print(_stages_table(summary.stages))
    say("The finalists, trained again with new seeds. What they lose by that was luck:")
    console.print(_finalists_table(summary))
    say(f"Winner: trial {winner.trial}, the best single configuration.", "bold")
    say(", ".join(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in winner.hyperparameters.items()))
    trials = sorted(run.trial for run in ensemble.runs)
    sources = f"trial{'s' * (len(trials) > 1)} {', '.join(map(str, trials))}"
    say(f"The saved model averages {ensemble.members} models from {sources}.")
    say(
        f"Its held-out KL, {ensemble.held_out_kl:.5g} (± {ensemble.bank_spread:.2g} over noise banks), "
        "is optimistic, because those rows chose it."
    )
    if summary.test:
        scorings = summary.test_scorings
        rows = f"{len(summary.test_rows):,} {'later ' * bool(summary.ordered_by)}test rows"
        say(f"\nOn {rows}, scored {'once' if scorings == 1 else f'{scorings} times'}:")
        console.print(_test_table(summary))
    say(verdict(summary), "bold")
    for warning in overlap_warnings(summary.test_file):
        say(warning, "bold")
    folder = format_path(out)
    say(f"\nResults are in {out}. Next:")
    say(f"  read the report  {RunFolder(out).report}")
    say(f"  see the trials   tabmixer dashboard {folder}")
    say(f"  use the model    tabmixer predict {folder} ROWS.csv -o predictions.csv")
    if CUT_SHORT in summary.missing_baselines.values():
        say("  finish baselines the same command without --time-budget, or with one that is long enough for them")
    say(f"  search further   {next_search}")


def print_tables(tables: dict[str, "formats.Table"], out: Path) -> None:
    console = _console()
    for table in tables.values():
        console.print(f"\n{table.title}", style="bold", soft_wrap=True)
        for columns in _fitting_columns(table, console.width):
            shown = _table(*(table.header[at] for at in columns))
            for row in table.rows:
                shown.add_row(*(Text(row[at].text, "bold" if row[at].bold else "") for at in columns))
            console.print(shown)
        console.print(*table.notes, sep="\n", soft_wrap=True)
    console.print(f"\nThe tables are in {out}, as .csv, .md and .tex: {', '.join(tables)}.", soft_wrap=True)


def _fitting_columns(table: "formats.Table", room: int) -> list[list[int]]:
    """The table in parts that are narrow enough, each with the first column. A comparison stays beside its p."""
    widths = [
        max(map(len, [title, *(row[at].text for row in table.rows)])) + 2 for at, title in enumerate(table.header)
    ]
    parts = [[0]]
    for at, title in enumerate(table.header[1:], 1):
        beside = widths[at + 1] if title.startswith("KL against") else 0
        if len(parts[-1]) > 1 and sum(widths[one] for one in parts[-1]) + widths[at] + beside >= room:
            parts.append([0])
        parts[-1].append(at)
    return parts


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 160)


def _stages_table(stages: Stages) -> Table:
    table = _table("", "trials", "sampled", "pruned", "best trial", "ensemble")
    for title, stage in {"the portfolio alone": stages.portfolio, "the whole search": stages.search}.items():
        if stage.trials:
            counts = map(str, (stage.trials, stage.sampled, stage.pruned))
            table.add_row(title, *counts, _figure(stage.best_kl, 5), _figure(stage.ensemble_kl, 5))
    return table


def _finalists_table(summary: Summary) -> Table:
    table = _table("trial", "epochs", "seeds × folds", "search", "confirmed", "± seeds", "± banks", "no noise", "")
    digits = {"search_kl": 5, "confirmed_kl": 5, "seed_spread": 2, "bank_spread": 2, "noiseless_kl": 5}
    for one in summary.finalists:
        scores = (_figure(getattr(one, key), count) for key, count in digits.items())
        remark = "; ".join(filter(None, ["winner" * (one.trial == summary.winner.trial), one.problem]))
        table.add_row(str(one.trial), str(one.epochs), f"{one.seeds} × {one.folds}", *scores, remark)
    return table


def _test_table(summary: Summary) -> Table:
    methods = test_scores(summary)
    table = _table("metric", *methods, "better is")
    for name in METRICS:
        scores = (f"{values[name]:.5g}" for values in methods.values())
        table.add_row(name, *scores, "higher" if name in HIGHER_IS_BETTER else "lower")
    return table


def _figure(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}g}"


def _table(*headers: str) -> Table:
    return Table(*(Column(header, overflow="fold") for header in headers), box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
