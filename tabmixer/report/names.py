"""Fitting long column names into a chart, such that different names stay different."""

import html
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from unicodedata import east_asian_width

_TOKEN = re.compile(r"[^\W\dA-Z_]+|[A-Z][a-z]*|\d+|.", re.DOTALL)
_HOVER_LINE_LENGTH = 32


def abbreviate_names(names: Sequence[str], max_length: int) -> list[str]:
    """Each name in at most `max_length` characters. Only equal names get equal abbreviations."""
    groups = defaultdict(list)
    for name in dict.fromkeys(names):
        groups[_truncate_middle(name, max_length)].append(name)
    abbreviations = {}
    for truncated, group in groups.items():
        parts = _strip_common_tokens(group) if len(group) > 1 else [truncated]
        for name, part in zip(group, parts, strict=True):
            abbreviations[name] = name if len(name) <= max_length else _truncate_middle(part, max_length)
    counts = Counter(abbreviations.values())
    for number, (name, abbreviation) in enumerate(abbreviations.items(), 1):
        if counts[abbreviation] > 1 and abbreviation != name:
            suffix = f" #{number}"
            abbreviations[name] = _truncate_middle(abbreviation, max_length - len(suffix)) + suffix
    return [abbreviations[name] for name in names]


def escape_name(name: str) -> str:
    """As text that Plotly shows as it is: it reads tags and entities in every label."""
    return html.escape(name, quote=False)


def wrap_name(name: str, line_length: int = _HOVER_LINE_LENGTH) -> str:
    """The whole of `name`, escaped, in lines about as wide as `line_length` Latin characters."""
    wide_fraction = sum(east_asian_width(character) in "WF" for character in name) / max(1, len(name))
    lines = textwrap.wrap(name, round(line_length / (1 + wide_fraction)))
    return "<br>".join(map(escape_name, lines))


def _truncate_middle(name: str, max_length: int) -> str:
    """Long names tend to differ at their ends."""
    half = max_length // 2
    return name if len(name) <= max_length else f"{name[: half - 1]}…{name[-half:]}"


def _count_common_tokens(token_lists: list[list[str]]) -> int:
    """The length of their common prefix."""
    return len(list(takewhile(lambda tokens: len(set(tokens)) == 1, zip(*token_lists, strict=False))))


def _strip_common_tokens(names: list[str]) -> list[str]:
    """Replaces the words that begin all `names`, and those that end them all, with an ellipsis."""
    token_lists = [_TOKEN.findall(name) for name in names]
    start = _count_common_tokens(token_lists)
    end = _count_common_tokens([tokens[start:][::-1] for tokens in token_lists])
    return ["…" * bool(start) + "".join(tokens[start : len(tokens) - end]) + "…" * bool(end) for tokens in token_lists]
