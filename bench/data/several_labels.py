"""Several labels on a text, in one cell or in columns of 0 and 1. Each label is read as a yes-or-no variable."""

from bench.cards.schema import Label
from bench.data.labels import is_missing_code
from bench.data.rows import class_name
from bench.errors import InputError

NO = "no"
YES = "yes"
NO_LABEL = "none"
"""What a coder writes in a cell of several labels when none applies. A blank cell is not coded."""
_ANSWERS = {"1": YES, "yes": YES, "true": YES, "0": NO, "no": NO, "false": NO, NO_LABEL: NO}


def labels_in(rule: Label, cell: str, place: object) -> set[str] | None:
    """None for a cell that is not coded."""
    assert rule.separator
    labels = {class_name(part) for part in cell.split(rule.separator)} - {""}
    if not labels or class_name(cell) in map(class_name, rule.missing):
        return None
    if NO_LABEL in labels and len(labels) > 1:
        raise InputError(f"{place} has '{NO_LABEL}' beside other labels; keep one or the other.")
    return labels - {NO_LABEL}


def yes_or_no(rule: Label, label: str, cell: str, place: object) -> str:
    """Whether a cell gives its text this label. Empty if it is not coded."""
    if rule.separator:
        labels = labels_in(rule, cell, place)
        return "" if labels is None else YES if label in labels else NO
    answer = class_name(cell)
    if not answer or answer in map(class_name, rule.missing):
        return ""
    if answer not in _ANSWERS:
        fix = (
            "if it means that the row is not coded, name it with --missing" if is_missing_code(answer) else "correct it"
        )
        raise InputError(f"{place} has '{cell[:40]}' in '{rule.column}', where a label's column holds 0 or 1; {fix}.")
    return _ANSWERS[answer]
