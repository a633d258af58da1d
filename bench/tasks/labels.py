"""Checks a column of labels or groups for common slips, and reads several labels on a text as yes-or-no variables."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import takewhile
from statistics import median

from bench.console import command_line
from bench.errors import InputError
from bench.tables.cells import is_number
from bench.tasks.card import Card, Label
from bench.tasks.rows import Row, class_name

MAX_CLASSES = 200
MIN_ROWS = 20
MANY_NUMBERS = 12
FEW_ROWS = 10
_MISSING_CODE = re.compile(r"n[/.]?a\.?|<na>|na[nt]|null|\\n|\.[a-z]?|#(n/[abd]|nv|[^\s#]+[!?])|-(6+|7+|8+|9+)|99+")
"""What R, pandas, Stata, SPSS, Excel and databases write where there is no value."""
_MISSING_WORD = re.compile(r"nil|none|missing|unknown|\[(deleted|removed)\]|-+|\?+")
"""Words that may stand for a missing value, but can as well be a coder's class."""
_HINT_ABOUT_RANGES = "to make classes of numbers, write a card (`bench tasks new`) whose label has `ranges:`"


class NumbersAsLabels(InputError):
    """A column of measurements, which a card can turn into classes."""


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name[:40]) for name in names[:most]) + more


def is_missing_code(cell: str) -> bool:
    return bool(_MISSING_CODE.fullmatch(cell.lower()))


def _may_be_missing(cell: str) -> bool:
    return is_missing_code(cell) or bool(_MISSING_WORD.fullmatch(cell.lower()))


def _declared(card: Card) -> set[str]:
    """Returns labels that the user has named as classes, whatever they look like."""
    return {class_name(name) for name in (*card.kept_labels, *(card.label.classes or ()), *card.label.meanings)}


def check_one_label_each(card: Card, counts: Mapping[str, int], has_card: bool) -> None:
    """Refuses cells such as `left#right`, which would be a rare class and count in neither of their parts' shares."""
    declared = _declared(card)
    joined = [label for label in joined_labels(counts) if label not in declared]
    if joined and not card.label.ranges:
        raise InputError(
            f"{card.id}: {sum(counts[label] for label in joined):,} rows seem to hold several labels, such as "
            f"{listed(joined, 3)}. If they do, `bench label` takes what stands between them as "
            f"{'`separator:`' if has_card else '--label-separator'}. If each is one class, name all the classes "
            f"{'under `classes:`' if has_card else 'with --keep-labels'}."
        )


def check_no_missing_codes(card: Card, counts: Mapping[str, int], has_card: bool) -> None:
    """Refuses labels such as NA. As a class, even a few such rows would pull macro-F1 far down."""
    declared = _declared(card)
    codes = [label for label in counts if is_missing_code(label) and label not in declared]
    # In a long run of numbered classes, 99 is one more.
    codes = [
        code
        for code in codes
        if not (code.isdigit() and all(str(int(code) - step) in counts for step in (1, 2, 3, 4, 5)))
    ]
    if not codes or card.label.ranges:
        return
    if has_card:
        drop = "list it under the label's `missing:` (--missing in `bench tasks new`)"
        keep = "under `classes:`"
    else:
        drop = f"pass --missing {command_line(','.join(codes[:20]))}"
        keep = "with --keep-labels"
    raise InputError(
        f"{card.id}: {sum(counts[code] for code in codes):,} rows have the label {listed(codes)}, which programs "
        f"write for a missing value. If those rows are not coded, {drop}; if it is a real class, name all the "
        f"classes, with that one, {keep}."
    )


def _shared_start(first: str, second: str) -> int:
    return len(list(takewhile(bool, map(str.__eq__, first, second))))


def _is_one_slip_from(first: str, second: str) -> bool:
    """Whether they differ only in width, spacing or punctuation, or by one letter that is added, changed or swapped."""
    first, second = (unicodedata.normalize("NFKC", name) for name in (first, second))
    if is_number(first) or re.findall(r"\d+", first) != re.findall(r"\d+", second):
        return False
    if any(len(name.split()[-1]) == 1 for name in (first, second)):
        # Such as "type a" and "type b".
        return False
    first, second = (re.sub(r"(?<=[^\W_])[ _-]+(?=[^\W_])|[.,;:!?]+$", "", name) for name in (first, second))
    start = _shared_start(first, second)
    end = _shared_start(first[start:][::-1], second[start:][::-1])
    ours, theirs = (name[start : len(name) - end] for name in (first, second))
    is_one_edit = max(len(ours), len(theirs)) == 1 or (len(ours) == 2 and ours == theirs[::-1])
    return first == second or (is_one_edit and min(map(len, (first, second))) >= 4)


def _is_a_stray_number(label: str, common: Sequence[str]) -> bool:
    """Whether it is a number among words, or far outside the numbers of the common classes."""
    if not re.fullmatch(r"-?\d+", label) or not common:
        return False
    codes = [int(name) for name in common if re.fullmatch(r"-?\d+", name)]
    if not codes:
        return not any(map(is_number, common))
    return max(min(codes) - int(label), int(label) - max(codes)) > max(2, (max(codes) - min(codes)) / 2)


def check_no_stray_classes(
    card: Card, places: Mapping[str, Sequence[object]], has_card: bool, described: Collection[str] | None = None
) -> None:
    """Refuses a tiny class that looks like a slip, since it would count in macro-F1 as much as any other.

    `places` say where each class's rows are, and `described` are the classes of a codebook.
    """
    rows = sum(map(len, places.values()))
    tiny = [label for label, of_label in places.items() if len(of_label) < min(max(FEW_ROWS, rows / 100), rows / 10)]
    common = [label for label in places if label not in tiny]
    for label in tiny:
        if label in _declared(card) or card.label.ranges:
            continue
        if alike := [name for name in common if _is_one_slip_from(label, name)]:
            why = f"is nearly '{alike[0][:40]}'"
        elif _is_a_stray_number(label, common):
            why = "is a number unlike the other classes"
        elif described is not None and label not in described:
            why = "is not in the codebook"
        else:
            continue
        raise InputError(
            f"{card.id}: the label '{label[:40]}' {why}, and few rows have it: "
            f"{'; '.join(map(str, places[label][:FEW_ROWS]))}. Correct those rows, or name the real classes "
            f"{'under `classes:`' if has_card else 'with --keep-labels'}."
        )


def check_labels(card: Card, counts: Mapping[str, int]) -> None:
    rows = sum(counts.values())
    column = f"{card.id}: the label column '{card.label.column}'"
    if rows < MIN_ROWS:
        raise InputError(f"{card.id} has too few rows with a text and a label: {rows}, of {MIN_ROWS} needed.")
    if len(counts) == 1:
        raise InputError(f"{column} has only one class ('{next(iter(counts))[:40]}'); a probe needs two.")
    refusal = InputError
    hint = ""
    if _are_numbers(counts):
        refusal = NumbersAsLabels
        hint = f" {_HINT_ABOUT_RANGES.capitalize()}."
    elif joined := joined_labels(counts):
        hint = f" Some cells seem to hold several labels, such as {listed(joined, 2)}; see --label-separator."
    if len(counts) > rows / 3:
        raise refusal(
            f"{column} has {len(counts):,} different values in {rows:,} rows, so it looks like an id or a "
            f"measurement; choose a column of classes, or some of its classes with --keep-labels.{hint}"
        )
    if len(counts) > MAX_CLASSES:
        raise refusal(f"{column} has {len(counts):,} classes, over the limit of {MAX_CLASSES}.{hint}")


def check_kept_labels(card: Card, counts: Mapping[str, int]) -> None:
    """Refuses a kept label that no row has. A mistyped class would otherwise be left out without a word."""
    if not card.label.ranges and (absent := [name for name in card.kept_labels if class_name(name) not in counts]):
        raise InputError(
            f"{card.id}: no row has the label {listed(absent)} that is to be kept (--keep-labels); "
            "`bench data check` without that option lists the labels."
        )


def doubts_about(card: Card, counts: Mapping[str, int], rows: Iterable[Row], is_sheet: bool) -> list[str]:
    """Returns notes on labels and groups that may stand for missing values. On a sheet, `none` is a class."""
    sizes = Counter(row.group for row in rows)
    notes = [
        f"the label '{label}' counts as a class; if it means that a row has no label, name it with --missing"
        for label in counts
        if _MISSING_WORD.fullmatch(label) and label not in _declared(card) and not (is_sheet and label == NO_LABEL)
    ]
    notes += [
        f"the group '{group}' counts as one group, of {size:,} rows; if it means that a row has no group, "
        "empty those cells to leave the rows out, or give each a name of its own"
        for group, size in sizes.items()
        if size > 1 and _may_be_missing(group) and (not group.isdigit() or size > 5 * median(sizes.values()))
    ]
    if len(counts) > MANY_NUMBERS and _are_numbers(counts) and not card.label.classes:
        notes.append(
            f"each of the {len(counts)} numbers in '{card.label.column}' counts as a class; {_HINT_ABOUT_RANGES}"
        )
    return notes


def classes_in_one_group(card: Card, rows: Iterable[Row]) -> list[str]:
    groups = Counter(label for label, _ in {(row.label, row.group) for row in rows})
    if not card.group or not (alone := sorted(label for label, count in groups.items() if count == 1)):
        return []
    return [
        f"all rows of {listed(alone)} are in one group, so that class cannot be both learnt and tested, and no score "
        "says how well it is told; code it in other groups too, or leave it out with --keep-labels"
    ]


def _are_numbers(labels: Iterable[str]) -> bool:
    return all(is_number(label) or _may_be_missing(label) for label in labels)


def joined_labels(labels: Iterable[str]) -> list[str]:
    """Finds the labels whose parts are each a label, or are also found in another order."""
    parts = {
        label: frozenset(filter(None, (part.strip(" '\"[](){}") for part in re.split(r" and |[#|;,+&/\s]", label))))
        for label in labels
        if len(label) < 1000
    }
    times = Counter(parts.values())
    alone = {part for its_parts in parts.values() if len(its_parts) == 1 for part in its_parts}
    return [
        label
        for label, its_parts in parts.items()
        if len(its_parts) > 1 and (its_parts <= alone or times[its_parts] > 1)
    ]


def check_no_kept_label_is_hidden(card: Card, left_out: Iterable[str]) -> None:
    """Refuses a row of `health;budget` under --keep-labels health.

    It would count as another class, and shrink health.
    """
    kept = set(map(class_name, card.kept_labels))
    for label in dict.fromkeys(left_out):
        separator = next((mark for mark in ";|#" if kept.intersection(map(str.strip, label.split(mark)))), None)
        if separator and label not in kept:
            raise InputError(
                f"{card.id}: '{label[:40]}' holds a kept label beside another. Give each row one label, or pass "
                f"--label-separator {command_line(separator)} to `bench label`."
            )


NO = "no"
YES = "yes"
NO_LABEL = "none"
"""What a coder writes in a cell of several labels when none applies. A blank cell is not coded."""
_ANSWERS = {"1": YES, "yes": YES, "true": YES, "0": NO, "no": NO, "false": NO, NO_LABEL: NO}


def labels_in(rule: Label, cell: str, place: object) -> set[str] | None:
    """Splits a cell into its labels. None for a cell that is not coded."""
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
