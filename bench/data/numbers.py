"""Reads the numbers in a column of a user's table.

Whether 1,250 is over a thousand or under two depends on who typed it, so all of a column's cells decide together.
"""

import re
from collections.abc import Collection

from bench.errors import InputError


def _pattern(decimal_mark: str, separator: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<separator>[{separator}' \u00a0\u202f])\d{{3}}(?:(?P=separator)\d{{3}})*"
    return re.compile(rf"[+-]?(?:(?:{grouped}|\d+)(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)(?:[eE][+-]?\d{{1,2}})?")


_BY_DECIMAL_MARK = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _number(cell: str, decimal_mark: str) -> float | None:
    """None if the cell is no number with this mark."""
    if len(cell) > 100 or not (match := _BY_DECIMAL_MARK[decimal_mark].fullmatch(cell)):
        return None
    return float(cell.replace(match["separator"] or " ", "").replace(",", "."))


def is_number(cell: str) -> bool:
    return any(_number(cell, mark) is not None for mark in _BY_DECIMAL_MARK)


def probability(cell: str) -> float | None:
    """No probability has thousands, so one cell is enough."""
    readings = (_number(cell, mark) for mark in _BY_DECIMAL_MARK)
    return next((value for value in readings if value is not None and 0 <= value <= 1), None)


def numbers_in(cells: Collection[str], column: str) -> dict[str, float]:
    """The value of each cell that is a number. Refuses a column that can be read in two ways, or in neither."""
    with_point, with_comma = (
        {cell: value for cell in cells if (value := _number(cell, mark)) is not None} for mark in _BY_DECIMAL_MARK
    )
    needs_point = with_point.keys() - with_comma.keys()
    needs_comma = with_comma.keys() - with_point.keys()
    if needs_point and needs_comma:
        raise InputError(
            f"The column '{column}' writes numbers in two ways, such as {min(needs_point)} and {min(needs_comma)}; "
            "use one decimal mark throughout."
        )
    if needs_point or needs_comma or with_point == with_comma:
        return with_comma if needs_comma else with_point
    unclear = min(cell for cell in with_point if with_point[cell] != with_comma[cell])
    smaller, larger = sorted((with_point[unclear], with_comma[unclear]), key=abs)
    raise InputError(
        f"In the column '{column}', {unclear} could be {larger:g} or {smaller:g}, and no other cell shows which. Save "
        "the column without thousands separators or, if these are decimals, with four decimal places."
    )
