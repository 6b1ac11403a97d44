"""The user's table: grades by vertebra or by scan, or angles, under the headings that people give them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from spinemetry.errors import InputError
from spinemetry.imaging.levels import level_named
from spinemetry.imaging.tables import TableRow, read_text, rows_where

NamedBy = Literal["study_uid", "accession_number", "name", "patient_id"]
_NAMED_BY: dict[NamedBy, str] = {
    "study_uid": r"study_?(instance_?)?uid",
    "accession_number": r"accession(_?(number|no\.?))?",
    "name": r"(scan|case|source|file|image|film|study|exam)(_?(name|id))?|name",
    "patient_id": r"(patient|subject)(_?id)?|mrn|id",
}
"""The surest first."""
_LEVEL = r"(vertebral_)?level|vertebra"
_GRADE = r"((worst|max|highest|fracture|genant|sq)_)*(grade|genant|sq)"
_FRACTURE = r"fractured?"
_ANGLES = {
    "cobb": r"((main|major|max)_)?(cobb(_angle)?|angle)(_?\d)?",
    "kyphosis": r"(thoracic_)?kyphosis",
    "lordosis": r"(lumbar_)?lordosis",
    "sacral_slope": r"sacral_slope",
}
_UNIT = r"(_?[(\[].*[)\]]|_deg(rees)?|_?°)?"
_YES, _NO = ("yes", "y", "true", "1"), ("no", "n", "false", "0")
UNGRADED = -1
"""Stands for the grade of a scan that is only said to have a fracture."""


@dataclass
class Reading:
    """All that the table says of one scan or film."""

    name: str
    date: str
    place: str
    """Its first line, for messages."""
    grades: dict[str | None, int] = field(default_factory=dict)
    """By level, or under None for the whole scan."""
    angles: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Reference:
    kind: Literal["ct", "radiograph"]
    named_by: NamedBy
    readings: tuple[Reading, ...]


def read_reference(path: Path) -> Reference:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path}: a workbook isn't read; save it as CSV UTF-8")
    rows = rows_where(_columns_among, read_text(path), path)
    if rows is None:
        raise InputError(
            f"{path}: no heading row with a column that names the scan (scan, accession_number or "
            "patient_id) and one of values (grade, fracture, cobb, or a level such as T12)"
        )
    headings = list(rows[0]) if rows else []
    if not rows or not (readings := _readings(rows, _name_column(headings)[1])):
        raise InputError(f"{path}: holds no grade or angle")
    kind: Literal["ct", "radiograph"] = "ct" if any(reading.grades for reading in readings) else "radiograph"
    return Reference(kind, _name_column(headings)[0], readings)


def _like(pattern: str, headings: Sequence[str]) -> list[str]:
    return [heading for heading in headings if re.fullmatch(f"({pattern}){_UNIT}", heading)]


def _name_column(headings: Sequence[str]) -> tuple[NamedBy, str]:
    found = ((by, column) for by, pattern in _NAMED_BY.items() for column in _like(pattern, headings))
    return next(found, ("name", ""))


def _columns_among(headings: list[str]) -> list[str]:
    values = _like("|".join([_GRADE, _FRACTURE, *_ANGLES.values()]), headings)
    values += filter(level_named, headings)
    _, name = _name_column(headings)
    return [name, *values, *_like(_LEVEL, headings)] if name and values else []


def _readings(rows: Sequence[TableRow], name_column: str) -> tuple[Reading, ...]:
    """A film with several Cobb angles, in rows or in columns, counts by its largest."""
    readings: dict[tuple[str, str], Reading] = {}
    grades_in, angle_columns = (
        _grade_reader(rows[0]),
        {a: _like(p, list(rows[0])) for a, p in _ANGLES.items()},
    )
    for row in rows:
        grades = list(grades_in(row))
        angles = [
            (a, _degrees(row, c)) for a, columns in angle_columns.items() for c in columns if row.has(c)
        ]
        if not grades and not angles:
            continue
        name, date = row.text(name_column), row["study_date"] if row.has("study_date") else ""
        reading = readings.setdefault((name, date), Reading(name, date, row.place))
        for level, grade in grades:
            if reading.grades.setdefault(level, grade) != grade:
                what = f"{level} of {name}" if level else f"{name}, in a table without a level column,"
                raise InputError(f"{row.place}: {what} has another grade further up")
        for angle, degrees in angles:
            reading.angles[angle] = max(reading.angles.get(angle, 0), degrees)
    return tuple(readings.values())


def _grade_reader(first: TableRow) -> Callable[[TableRow], Iterator[tuple[str | None, int]]]:
    """What gives a row's grades: from a column for each level, or from one with or without a level column."""
    headings = list(first)
    levels, graded, fractured = (_like(pattern, headings) for pattern in (_LEVEL, _GRADE, _FRACTURE))
    wide = {heading: level for heading in headings if (level := level_named(heading))}
    if len(graded) > 1 and not wide:
        raise InputError(f"{first.place}: both {graded[0]} and {graded[1]} hold grades; keep one")

    def grades_in(row: TableRow) -> Iterator[tuple[str | None, int]]:
        if wide:
            yield from ((level, row.grade(column)) for column, level in wide.items() if row.has(column))
        elif (columns := graded or fractured) and row.has(columns[0]):
            grade = row.grade(columns[0]) if graded else _fracture(row, columns[0])
            yield (row.level(levels[0]) if levels and (grade or row.has(levels[0])) else None), grade

    return grades_in


def _fracture(row: TableRow, column: str) -> int:
    if (cell := row[column].lower()) not in _YES + _NO:
        raise InputError(f"{row.place}: {column} must be yes or no, not {row[column][:20]!r}")
    return UNGRADED if cell in _YES else 0


def _degrees(row: TableRow, column: str) -> float:
    """Without its sign, which some use for the side."""
    bare = TableRow({column: re.sub(r"\s*([°º]|deg(rees)?)$", "", row[column].lower())}, row.place)
    if (degrees := abs(bare.number(column))) > 180:
        raise InputError(f"{row.place}: {column} must be in degrees, up to 180, not {row[column][:20]!r}")
    return degrees
