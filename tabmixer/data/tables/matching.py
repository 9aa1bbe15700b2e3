"""Reading the cells of new rows as a model read those that it was trained on."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

from tabmixer.data.columns import matched
from tabmixer.data.matrices import Array
from tabmixer.data.tables import cells
from tabmixer.data.tables.encoding import Encoding
from tabmixer.data.tables.profiles import NoveltyCounter, read_numbers
from tabmixer.data.tables.table import Table
from tabmixer.errors import InputError, counted, listed


class Matcher:
    """Encodes the chunks of one table, and counts what it could not use."""

    def __init__(self, encoding: Encoding, names: Sequence[str], named: bool) -> None:
        found = matched(encoding.input_names, names) if named else {}
        if missing := [name for name in encoding.input_names if name not in found]:
            if encoding.named and named:
                raise InputError(f"the model needs columns that are missing: {listed(missing, 40)}")
            require_width(encoding, len(names))
            found = dict(zip(encoding.input_names, names, strict=True))
        self.columns = found
        """For each of the model's inputs, its column."""
        self.missing, self.unknown = Counter[str](), Counter[str]()
        self.novelties = NoveltyCounter(encoding)
        self._encoding = encoding

    def encoded(self, table: Table) -> Array:
        encoding, names = self._encoding, list(self.columns.values())
        is_numeric = [name not in encoding.categories and name not in encoding.dates for name in self.columns]
        profiles = {name: encoding.profiles.get(own) for own, name in compress(self.columns.items(), is_numeric)}
        X = numbers = read_numbers(table, profiles)
        if not all(is_numeric):
            X = np.empty((len(numbers), len(names)))
            X[:, is_numeric] = numbers
        for position, (own, name) in enumerate(self.columns.items()):
            if own in encoding.dates:
                X[:, position], _ = table.days(name, encoding.dates[own])
            elif own in encoding.categories:
                X[:, position] = self._codes(table, name, encoding.categories[own])
        self.missing += Counter(dict(zip(names, np.isnan(X).sum(0).tolist(), strict=True)))
        self.novelties.add_rows(X)
        return encoding.of_dataset(X)

    def note_on_gaps(self) -> str:
        gaps = self.missing - self.unknown
        return (gaps and f"Filled in {counted(gaps.total(), 'missing value')}: {listed(list(gaps), 6)}.") or ""

    def note_on_unknown_values(self) -> str:
        unknown = +self.unknown
        values = counted(unknown.total(), "text value")
        return (
            f"Treated as missing {values} that the model does not know: {listed(list(unknown), 6)}." if unknown else ""
        )

    def _codes(self, table: Table, name: str, known: dict[str, int]) -> Array:
        """NaN for a gap, and for a category without a feature."""
        text, is_typed = table.words(name), cells.is_typed_number(table.columns[name])
        distinct, alike = text.unique().drop_null().to_pylist(), defaultdict(list)
        for word in known if is_typed or not known.keys() >= {*distinct} else ():
            alike[_plain(word, is_typed)].append(word)
        spellings = {}
        for word in distinct:
            options = [word] if word in known and not is_typed else alike.get(_plain(word, is_typed), [])
            if len(options) > 1 and is_typed:
                raise InputError(f"column {name!r} holds {word}, which could be {listed(options)}. Read it as text.")
            if len(options) == 1:
                spellings[word] = known[options[0]]
        position = np.nan_to_num(cells.codes(text, list(spellings)), nan=-1).astype(int)
        self.unknown[name] += int((position < 0).sum()) - text.null_count
        return np.array([*spellings.values(), np.nan])[position]


def require_width(encoding: Encoding, columns: int) -> None:
    if columns != (wanted := len(encoding.input_names)):
        raise InputError(f"X has {columns} features, but TabMixerRegressor is expecting {wanted} features as input")


def _plain(word: str, is_typed: bool) -> str:
    """What is left of a code that pandas or a spreadsheet has taken for a number or a truth value."""
    if word.lower() in ("true", "false"):
        return word.lower()
    if number := re.fullmatch(r"\+?(-?)0*(\d+)(?:[.,](\d*?)0*)?" if is_typed else r"()0*(\d+)()", word):
        return f"{number[1]}{number[2]}.{number[3] or ''}"
    return word
