"""Tables as people and spreadsheets save them: any usual delimiter, titles, blank rows, decimal commas."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from spinemetry.errors import InputError
from spinemetry.imaging.levels import level_named

_NO_VALUE = ("", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "\N{EN DASH}", "\N{EM DASH}")
_GRADES = (
    ("normal", "none", "no fracture"),
    ("mild", "i"),
    ("moderate", "ii"),
    ("severe", "iii"),
)


class TableRow(dict[str, str]):
    """The cells by their headings, in lower case."""

    def __init__(self, cells: dict[str, str], place: str) -> None:
        super().__init__(cells)
        self.place = place

    def number(self, column: str) -> float:
        cell = self[column]
        plain = re.sub(r"(?<=\d)(\s(?=\d{3})|,(?=\d{3}\.)|\.(?=\d{3},))", "", cell)
        plain = plain.replace(",", ".").replace("\N{MINUS SIGN}", "-")
        if not re.fullmatch(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?", plain):
            raise InputError(f"{self.place}: {column} must be a number, not {cell[:20]!r}")
        return float(plain)

    def has(self, column: str) -> bool:
        """Whether the cell is there, and is neither empty nor marked as missing."""
        return self.get(column, "").lower() not in _NO_VALUE

    def text(self, column: str) -> str:
        if not self[column]:
            raise InputError(f"{self.place}: {column} is empty; fill it in on every row")
        return self[column]

    def whole_number(self, column: str) -> int:
        if not (number := self.number(column)).is_integer():
            raise InputError(f"{self.place}: {column} must be a whole number, not {self[column][:20]!r}")
        return int(number)

    def level(self, column: str = "level") -> str:
        if not (level := level_named(self[column])):
            raise InputError(
                f"{self.place}: {column} must name one vertebra, such as T12 or L1, not {self[column][:20]!r}"
            )
        return level

    def grade(self, column: str = "grade") -> int:
        """Genant's grade, as a number or a word."""
        cell = re.sub(r"^(genant|grade|sq|g) ?", "", self[column].lower())
        for grade, words in enumerate(_GRADES):
            if cell in words or re.fullmatch(rf"\+?0*{grade}([.,]0{{1,2}})?(e\+00)?", cell):
                return grade
        raise InputError(f"{self.place}: {column} must be 0, 1, 2 or 3, not {self[column][:20]!r}")


def read_text(path: Path, most_bytes: int = 10**8) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(content) > most_bytes:
        raise InputError(f"{path}: more than the limit of {most_bytes:,} bytes")
    if b"\0" in content:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8")
    return content.decode("utf-8-sig", errors="replace")


def read_table(path: Path, *columns: str) -> list[TableRow]:
    """The rows of a file that has at least these columns."""
    rows = rows_under(columns, read_text(path), path)
    if rows is None:
        raise InputError(f"{path}: no heading row with the columns {', '.join(columns)}")
    return rows


def grades_by_level(rows: Iterable[TableRow]) -> dict[tuple[str, str], int]:
    """Genant's grades by scan and level. A row without a grade is a vertebra that nobody graded."""
    grades: dict[tuple[str, str], int] = {}
    for row in rows:
        if row.has("grade"):
            scan, level, grade = row.text("scan"), row.level(), row.grade()
            if grades.setdefault((scan, level), grade) != grade:
                raise InputError(f"{row.place}: {level} of {scan} has another grade further up")
    return grades


def rows_under(columns: Sequence[str], text: str, path: Path) -> list[TableRow] | None:
    """None unless some delimiter shows a heading row with these columns."""
    return rows_where(lambda names: columns if set(columns) <= set(names) else (), text, path)


def rows_where(
    columns_among: Callable[[list[str]], Sequence[str]], text: str, path: Path
) -> list[TableRow] | None:
    """The rows under the first line, by any delimiter, among whose cells the function finds its columns."""
    for delimiter in ",;\t":
        try:
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
            lines = [[cell.strip() for cell in line] for line in reader]
        except csv.Error as error:
            raise InputError(f"{path}: {error}") from error
        for start, line in enumerate(lines, start=1):
            names = [_name_of(cell) for cell in line]
            if columns := columns_among(names):
                if twice := [column for column in columns if names.count(column) > 1]:
                    raise InputError(f"{path}: {twice[0]} has more than one column")
                numbered = enumerate(lines[start:], start + 1)
                return [_row(names, cells, f"{path}, line {n}") for n, cells in numbered if _is_data(cells)]
    return None


def _is_data(cells: list[str]) -> bool:
    """Not so an empty row, nor one that sums up the others."""
    first = next(filter(None, cells), "").lower().rstrip(":")
    return first not in ("", "total", "grand total", "sum", "mean", "average")


def _name_of(heading: str) -> str:
    """Such as upper_left_x for "Upper left X (px)"."""
    return re.sub(r"[ -]+", "_", re.sub(r"[ _]*\(?(px|pixels?)\)?$", "", heading.lower()))


def _row(names: list[str], cells: list[str], place: str) -> TableRow:
    if any(cells[len(names) :]):
        raise InputError(f"{place}: more cells than headings; is a decimal comma unquoted?")
    return TableRow(dict(zip(names, cells + [""] * len(names), strict=False)), place)
