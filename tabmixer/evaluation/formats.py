"""A table as CSV, Markdown and LaTeX. Names stay text in each."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tabmixer.atomic import require_ours, write_atomically
from tabmixer.spreadsheet import as_text

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": "$<$", ">": "$>$", "±": r"$\pm$", "×": r"$\times$", "↓": r"$\downarrow$", "↑": r"$\uparrow$"}
)
_SIGNATURES = {
    ".csv": rb"^method,(optimistic,folds|device,rows),",
    ".md": rb"\| method +\| (Chebyshev|device) ",
    ".tex": rb"% Needs the packages booktabs and graphicx",
}


def require_own_table(stem: Path) -> None:
    for suffix, signature in _SIGNATURES.items():
        require_ours(stem.with_suffix(suffix), signature)


class Entry(NamedTuple):
    text: str
    bold: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Entry]]
    records: list[dict[str, Any]]
    """The same rows for a program, unrounded."""
    notes: list[str]

    def write(self, stem: Path, command: str) -> None:
        for suffix, text in {".csv": self.csv(), ".md": self.markdown(command), ".tex": self.latex(command)}.items():
            write_atomically(stem.with_suffix(suffix), text.encode())

    def csv(self) -> str:
        records = pd.DataFrame(self.records).map(lambda value: as_text(value) if isinstance(value, str) else value)
        return records.to_csv(index=False, lineterminator="\n")

    def markdown(self, command: str) -> str:
        grid = self._grid(_markdown, "**{}**").to_markdown(index=False, tablefmt="github", disable_numparse=True)
        parts = [f"# {_markdown(self.title)}", f"    {_one_line(command)}", grid, *map(_markdown, self.notes)]
        return "\n\n".join(parts) + "\n"

    def latex(self, command: str) -> str:
        grid = self._grid(_latex, r"\textbf{{{}}}").to_latex(
            index=False, column_format="l".ljust(len(self.header), "c")
        )
        lines = [
            f"% {_one_line(command)}",
            "% Needs the packages booktabs and graphicx.",
            r"\begin{table*}",
            rf"\caption{{{_latex(' '.join([f'{self.title}.', *self.notes]))}}}",
            rf"\resizebox{{\linewidth}}{{!}}{{{grid.strip()}}}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"

    def _grid(self, escaped: Callable[[str], str], bold: str) -> pd.DataFrame:
        """Escaped here, since pandas would leave | and < as they are, and spoil the bold."""
        rows = [[(bold if entry.bold else "{}").format(escaped(entry.text)) for entry in row] for row in self.rows]
        return pd.DataFrame(rows, columns=list(map(escaped, self.header)))


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", _one_line(text))


def _latex(text: str) -> str:
    return _one_line(text).translate(_LATEX)
