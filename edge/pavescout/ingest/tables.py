"""Read user-written tables from CSV, Excel or OpenDocument files."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

from python_calamine import CalamineError, CalamineWorkbook

from pavescout.errors import PavescoutError
from pavescout.text import normalise_text, unescape_csv_formula
from pavescout.user_files import check_file_size, read_text

Cell = str | float
CellRows = Iterator[list[Cell]]

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = ",;\t|"
_MAX_FILE_MB, _MAX_ROW_COUNT = 50, 200_000
_HEADER_SEARCH_ROWS = 200
_END_SENTINEL = "\uffff"  # appended as a last line, to detect an unterminated quoted field
_FORMULA_ERROR_PATTERN = re.compile(r"#(\S+[!?]|N/?[ADV])")  # #REF!, #N/A, and their localised forms
_TOTAL_LABELS = ("total", "totals", "subtotal", "sub_total", "grand_total", "sum")
# For each decimal mark, the pattern of a number with optional thousands separators.
_NUMBER_PATTERNS = {
    ".": re.compile(r"[+-]?([1-9]\d{0,2}([, '\u2019]\d{3})+|\d*)(\.\d*)?(e[+-]?\d+)?"),
    ",": re.compile(r"[+-]?([1-9]\d{0,2}([. '\u2019]\d{3})+|\d*)(,\d*)?(e[+-]?\d+)?"),
}


@dataclass(frozen=True)
class InputTable:
    path: Path
    headings: dict[str, str]  # the original heading of each recognised column
    separator: str | None
    rows: list["TableRow"] = field(default_factory=list)

    def __iter__(self) -> Iterator["TableRow"]:
        return iter(self.rows)

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The decimal marks used by unambiguous numbers: 1,5 is unambiguous, and 1,500 is not."""
        texts = {cell for row in self.rows for cell in row.get_numeric_cells()}
        candidates_by_text = [_parse_number_candidates(text) for text in texts]
        return {mark for candidates in candidates_by_text if len(candidates) == 1 for mark in candidates}


@dataclass(frozen=True, eq=False)
class TableRow:
    table: InputTable = field(repr=False)
    line_number: int
    cells: dict[str, Cell]

    def get_text(self, column: str) -> str:
        """Return the cell's text, which is empty if the cell is blank or `column` is absent."""
        cell = self.cells.get(column, "")
        return cell if isinstance(cell, str) else f"{cell:.15g}"

    def require_text(self, column: str) -> str:
        if not self.get_text(column):
            raise self.make_error(f"the {column} is empty. Fill it in")
        return self.get_text(column)

    def parse_number(self, column: str) -> float:
        cell, text = self.cells.get(column), self.require_text(column)
        if column.endswith("percent"):
            text = text.rstrip("% ")
        candidates = {".": cell} if isinstance(cell, float) else _parse_number_candidates(text)
        if not candidates:
            raise self.make_error(f"the {column} is {text!r}. Give a plain number")
        if len(set(candidates.values())) == 1:
            return next(iter(candidates.values()))
        marks = self.table.decimal_marks
        if len(marks) == 1:
            return candidates[next(iter(marks))]
        if not marks and "." in text and self.table.separator == ",":
            return candidates["."]
        low, high = sorted(candidates.values())
        raise self.make_error(f"the {column} {text} is ambiguous. Write {high:g} or {low:.4f}")

    def get_numeric_cells(self) -> list[str]:
        """Return the text cells except names, since a name such as "unit 1.2" does not imply a decimal mark."""
        name_columns = ("unit", "section", "name")
        return [cell for column, cell in self.cells.items() if isinstance(cell, str) and column not in name_columns]

    def make_error(self, problem: str) -> PavescoutError:
        return PavescoutError(f"In line {self.line_number} of {self.table.path}, {problem}.")


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), synonyms: Mapping[str, str] | None = None
) -> InputTable:
    """Return the rows below the first header with all `required` columns, without empty rows and totals.

    Headings are compared in snake case, without any unit in brackets.
    """
    check_file_size(path, _MAX_FILE_MB, "Split it")
    tables: list[InputTable] = []
    best_match: set[str] = set()
    try:
        for separator, rows in _read_candidate_grids(path):
            for line_number, headings in enumerate(islice(rows, _HEADER_SEARCH_ROWS), 1):
                names = [_normalise_column_name(cell, synonyms or {}) for cell in headings]
                best_match = max(best_match, set(required) & set(names), key=len)
                if set(required) <= set(names):
                    columns = [name if name in (*required, *optional) else None for name in names]
                    tables.append(_build_table(path, separator, headings, columns, enumerate(rows, line_number + 1)))
                    break
            if tables and separator:
                break
    except (CalamineError, csv.Error) as error:
        raise PavescoutError(f"Cannot read {path} ({error}). Repair it, or save it as .xlsx.") from error
    if not tables:
        missing_names = ", ".join(name for name in required if name not in best_match)
        raise PavescoutError(f"{path} has no header with the columns {', '.join(required)}. Add {missing_names}.")
    non_empty_tables = [table for table in tables if table.rows] or tables[:1]
    if len(non_empty_tables) > 1:
        raise PavescoutError(f"{path} has that table on {len(non_empty_tables)} sheets. Put it on one.")
    return non_empty_tables[0]


@lru_cache(4096)
def to_snake_case(text: str) -> str:
    return re.sub(r"[\W_]+", "_", normalize("NFKC", text).lower()).strip("_")


def _normalise_column_name(cell: Cell, synonyms: Mapping[str, str]) -> str:
    name = to_snake_case(re.sub(r"[(\[].*[)\]]", "", str(cell)))
    return synonyms.get(name, name)


def _build_table(
    path: Path,
    separator: str | None,
    headings: list[Cell],
    names: list[str | None],
    lines: Iterable[tuple[int, list[Cell]]],
) -> InputTable:
    if duplicates := [name for name in names if name and names.count(name) > 1]:
        raise PavescoutError(f"{path} has two columns for {duplicates[0]}. Rename or delete one.")
    table = InputTable(path, {name: str(text) for name, text in zip(names, headings, strict=True) if name}, separator)
    for line_number, cells in lines:
        cells_by_column = {name: cell for name, cell in zip(names, cells, strict=False) if name and cell != ""}
        row = TableRow(table, line_number, cells_by_column)
        if separator and any(cells[len(names) :]):
            raise row.make_error(f"there are more cells than columns. Quote any that hold {separator!r}")
        if _has_content(row) and cells != headings and not _is_total_row(cells):
            table.rows.append(_reject_formula_errors(row))
        if len(table.rows) > _MAX_ROW_COUNT:
            raise PavescoutError(f"{path} has over {_MAX_ROW_COUNT:,} rows. Split it.")
    return table


def _has_content(row: TableRow) -> bool:
    """Return whether any cell contains more than dashes or similar filler characters."""
    return any(str(cell).strip("-\u2013\u2014=_ ") for cell in row.cells.values())


def _reject_formula_errors(row: TableRow) -> TableRow:
    for column, cell in row.cells.items():
        if isinstance(cell, str) and cell[0] == "#" and _FORMULA_ERROR_PATTERN.fullmatch(cell):
            raise row.make_error(f"the {column} is {cell}. Mend its formula")
    return row


def _is_total_row(cells: list[Cell]) -> bool:
    label, *sums = (cell for cell in cells if cell != "")
    return to_snake_case(str(label)) in _TOTAL_LABELS and all(_parse_number_candidates(str(cell)) for cell in sums)


def _read_candidate_grids(path: Path) -> Iterator[tuple[str | None, CellRows]]:
    """Yield (separator, rows) for each possible separator of a CSV file, or (None, rows) for each worksheet."""
    if path.suffix.lower() not in _WORKBOOK_SUFFIXES:
        text = read_text(path)
        yield from ((separator, _parse_csv(text, separator)) for separator in _SEPARATORS)
        return
    with CalamineWorkbook.from_path(path) as workbook:
        for name in workbook.sheet_names:
            sheet: Any = workbook.get_sheet_by_name(name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            yield None, (list(map(_convert_cell, row)) for row in rows)


def _parse_csv(text: str, separator: str) -> CellRows:
    lines = io.StringIO(f"{text}\n{_END_SENTINEL}")
    for line_number, row in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1):
        if row and row[-1].endswith(f"\n{_END_SENTINEL}"):
            raise csv.Error(f"a quote in line {line_number} is never closed")
        if row != [_END_SENTINEL]:
            yield list(map(_convert_cell, row))


def _convert_cell(value: object) -> Cell:
    if isinstance(value, str):
        return _normalise_cell_text(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return str(getattr(value, "value", value))  # a date, or an error such as #REF!


@lru_cache(4096)
def _normalise_cell_text(text: str) -> str:
    return unescape_csv_formula(normalise_text(text))


@lru_cache(4096)
def _parse_number_candidates(text: str) -> dict[str, float]:
    """Return the value of `text` for each decimal mark under which it is a valid number."""
    candidates = {}
    for mark, pattern in _NUMBER_PATTERNS.items():
        if pattern.fullmatch(text.lower()) and re.match(r"[^e]*\d", text.lower()):
            value = float(re.sub(rf"[^\d{mark}e+-]", "", text.lower()).replace(mark, "."))
            if math.isfinite(value):
                candidates[mark] = value
    return candidates
