"""What the values in a mask stand for."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ommatidia.errors import InputError
from ommatidia.files import read_text

CLASS_NAMES = ("background", "things", "ground", "sky", "structure")
VOID = 255
MAX_FILE_VALUE = 2**16 - 1

_UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class LabelKey:
    """Turns the values in a set's mask files into rows of `meanings`."""

    class_names: tuple[str, ...]
    meanings: NDArray[np.bool_]
    """(V, C): the classes that each row may stand for; V is at most 255."""
    rows: NDArray[np.int16]
    """The row of each file value; 255 for void, and -1 for a value that means nothing."""
    origin: str
    """What defines the values, for messages."""

    @classmethod
    def from_values(
        cls, values: Mapping[int, Sequence[str]], class_names: Sequence[str], origin: str
    ) -> Self:
        """A key from each file value's classes. No classes is void, and so is 255 unless listed."""
        groups = dict.fromkeys(frozenset(values[v]) for v in sorted(values) if values[v])
        if len(groups) > VOID:
            raise InputError(f"{origin}: {len(groups)} kinds of label; the limit is {VOID}")
        row_of = {group: row for row, group in enumerate(groups)}
        rows = np.full(max(VOID, *values) + 1, _UNKNOWN, dtype=np.int16)
        rows[VOID] = VOID
        for value, names in values.items():
            rows[value] = row_of.get(frozenset(names), VOID)
        meanings = np.array([[name in group for name in class_names] for group in groups])
        return cls(tuple(class_names), meanings, rows, origin)

    @classmethod
    def read(cls, path: Path) -> Self:
        """A `classes.csv`: columns `value` and `class`, with `|` between alternatives."""
        values = _read_values(path)
        names = dict.fromkeys(name for value in sorted(values) for name in values[value])
        if not names:
            raise InputError(f"{path}: names no class")
        standard = set(names) == set(CLASS_NAMES)
        return cls.from_values(values, CLASS_NAMES if standard else tuple(names), str(path))

    def among(self, class_names: tuple[str, ...]) -> Self:
        """The same key over a longer list of classes."""
        meanings = np.zeros((len(self.meanings), len(class_names)), dtype=bool)
        meanings[:, [class_names.index(name) for name in self.class_names]] = self.meanings
        return replace(self, class_names=class_names, meanings=meanings)

    def decode(self, values: NDArray[Any], path: Path) -> NDArray[np.uint8]:
        """The (H, W) rows for the (H, W) integer values read from `path`."""
        rows = self.rows.take(values, mode="clip")
        unknown = (rows == _UNKNOWN) | (values < 0) | (values >= len(self.rows))
        if unknown.any():
            raise InputError(f"{path}: label value {values[unknown][0]} is not in {self.origin}")
        return rows.astype(np.uint8)


def _read_values(path: Path) -> dict[int, list[str]]:
    rows = _read_rows(path)
    header = [cell.lower() for cell in rows[0][1]] if rows else []
    if header.count("value") != 1 or header.count("class") != 1:
        raise InputError(f"{path}: the first line must name the columns value and class")
    value_at, class_at = header.index("value"), header.index("class")
    values: dict[int, list[str]] = {}
    for number, row in rows[1:]:
        where = f"{path}, line {number}"
        if len(row) <= max(value_at, class_at) or any(row[len(header) :]):
            raise InputError(f"{where}: {len(row)} columns, but the first line has {len(header)}")
        text = row[value_at].removesuffix(".0")
        if not (text.isdecimal() and len(text) < 10 and int(text) <= MAX_FILE_VALUE):
            raise InputError(f"{where}: {text!r} is not a whole number from 0 to {MAX_FILE_VALUE}")
        if int(text) in values:
            raise InputError(f"{where}: value {text} is listed twice")
        names = [" ".join(name.split()) for name in row[class_at].split("|")]
        if not all(names):
            raise InputError(f"{where}: value {text} lacks a class name; write void to ignore it")
        if min("".join(names)) < " ":
            raise InputError(f"{where}: {row[class_at]!r} holds a control character")
        values[int(text)] = [name for name in names if name.lower() != "void"]
    return values


def _read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """Each line's number and cells, without blank lines and comments."""
    text = re.sub(r"(?m)^#( .*)?$", "", read_text(path))
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(lines.line_num, [cell.strip() for cell in row]) for row in lines]
    except csv.Error as error:
        raise InputError(f"{path}, line {lines.line_num}: {error}") from None
    return [(number, row) for number, row in rows if any(row)]
