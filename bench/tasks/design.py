"""A sample's design says how each coded row came to be coded. `run`, `report` and `label` all read it from here.

It comes from the columns of a `bench sample` sheet, or from the user's word that the rows were drawn at random.

Rows that a model chose, and labels that were changed on its advice, must not count in its favour. So that advice is
recorded beside the coded file, as hashes of texts, and anyone who has both files gets the same figures.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from bench.console import notice
from bench.errors import InputError
from bench.storage import write_text
from bench.tables.cells import probability
from bench.tables.layout import column_key
from bench.tasks.coders import Votes, notes_on
from bench.tasks.own_data import task_id_of
from bench.tasks.reader import OTHER, GivenRows, Reader
from bench.tasks.rows import Place, Row, key_of
from bench.tasks.sheet import CHANCE, LINE_COLUMN, Draw, changed_cell
from bench.tasks.task import Task


class Advice(NamedTuple):
    text_key: str
    label_column: str = ""
    first_label: str = ""
    """The user's label when the model doubted it. Empty for a text that the model chose for coding."""
    advised_label: str = ""


def advice_path(task: Task) -> Path | None:
    """Returns where a coded file's advice is recorded. None for rows that are in no file of the user's."""
    source = next(source for source in task.card.sources if source.split == "train")
    if not task.is_own or not source.file or source.url:
        return None
    coded_file = task.folder / Path(source.file).expanduser()
    return coded_file.with_name(f"{task_id_of(coded_file.name)}.advice.jsonl")


def read_advice(task: Task) -> list[Advice]:
    path = advice_path(task)
    if not path or not path.is_file():
        return []
    try:
        return [Advice(**json.loads(line)) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path} is damaged. It records which rows and labels came from a model's advice; restore it from a copy."
        ) from error


def record_advice(task: Task, advice: Iterable[Advice]) -> None:
    path = advice_path(task)
    earlier = read_advice(task)
    everything = list(dict.fromkeys([*earlier, *advice]))
    if path and len(everything) > len(earlier):
        write_text(path, "".join(json.dumps(record._asdict()) + "\n" for record in everything))
        notice(
            f"{path.name} records this advice, so that following it flatters no score. Keep it with your coded file."
        )


@dataclass(frozen=True)
class Case:
    """One row of the corpus as it was put to the coders."""

    row: Row
    """Its group is its document, and its label is empty if it was left blank."""
    id: str
    """Its `sample_order`, or its cell in the id column. Empty where only its text says which row it is."""
    place: Place
    """Its first line in the coded file."""
    is_drawn: bool
    """Whether it was drawn at random. A row that the model chose, or that was added to a sheet, only teaches."""
    first_label: str
    """Its label before any was changed on the model's advice. Every figure is measured against this one."""
    lines: Mapping[Place, Sequence[Row]]
    """For each of its lines in the coded file, a row with that line's label, or several where its coders are tied."""

    @property
    def votes(self) -> Votes:
        return Votes(sorted(row for rows in self.lines.values() for row in rows))


@dataclass(frozen=True)
class Design:
    cases: list[Case]
    """The cases that have a label."""
    blank: list[Case]
    draw: Draw | None
    """How the sheet was drawn. None if the file is no sheet."""
    is_random: bool
    """Whether the drawn rows are known to be a random sample."""
    notes_on_votes: list[str]
    notes: list[str]


def read_design(task: Task, given: GivenRows) -> Design:
    """Reads the design of the training file.

    Lines with one id are votes on one case, and so are lines without an id that share a text.
    """
    reader = Reader.of_training_rows(task)
    draw = given.draw
    chosen_texts = {advice.text_key for advice in read_advice(task) if not advice.first_label}
    chosen_places = {place for place, _, (cell,) in reader.cells_if_present([LINE_COLUMN]) if cell[:1].isdigit()}
    by_case = defaultdict[tuple[str, str], list[tuple[Place, tuple[str, ...]]]](list)
    # With the label, so that a text which is its column's name is not taken for a repeated header.
    for place, texts, _ in reader.cells([task.card.label.column]):
        if all(texts):
            case_id = given.ids.get(place, "")
            by_case[case_id, "" if case_id else key_of(texts)].append((place, texts))

    cases = []
    for (case_id, _), lines in by_case.items():
        place, texts = lines[0]
        coded_lines = {line: given.by_place[line] for line, _ in lines if line in given.by_place}
        was_chosen = place in chosen_places or key_of(texts) in chosen_texts
        is_drawn = bool(case_id) if draw else not was_chosen
        cases.append(Case(Row(key_of(texts), "", "", texts), case_id, place, is_drawn, "", coded_lines))
    # File order must not matter, since it decides which way a tie goes.
    cases.sort(key=lambda case: (not case.is_drawn, int(case.id) if draw and case.id else 0, case.row.key, case.id))
    if draw:
        drawn_texts = {case.row.key for case in cases if case.is_drawn and case.lines}
        cases = [case for case in cases if case.is_drawn or case.row.key not in drawn_texts]

    coded = with_labels([case for case in cases if case.lines], task, given)
    notes = []
    notes_on_votes = notes_on(
        [case.votes for case in coded], given.places, "such texts are shared evenly among their tied labels"
    )
    if added := sum(not case.is_drawn for case in coded):
        origin = "were not drawn by `bench sample`" if draw else "came from --code-next"
        notes.append(f"{added:,} rows {origin}; they teach the probe, and count in no figure")
    if changed := sum(case.first_label != case.row.label for case in coded):
        notes.append(
            f"{changed:,} labels were changed on the model's advice; figures count the labels that they had first"
        )
    is_random = bool(draw) or task.card.random_sample
    return Design(coded, [case for case in cases if not case.lines], draw, is_random, notes_on_votes, notes)


def with_labels(cases: Iterable[Case], task: Task, given: GivenRows) -> list[Case]:
    """Gives each case its majority's label.

    Leaving ties out would shrink the hard classes, so tied labels take turns.
    """
    doubts = defaultdict[str, list[Advice]](list)
    for advice in read_advice(task):
        if advice.first_label and column_key(advice.label_column) == column_key(task.card.label.column):
            doubts[advice.text_key].append(advice)
    turns = Counter[tuple[str, ...]]()
    labelled = []
    for case in cases:
        votes = case.votes
        leaders = tuple(votes.leaders)
        row = votes.row_with(leaders[turns[leaders] % len(leaders)])
        turns[leaders] += 1
        if row.label not in given.label_counts:
            row = row._replace(label=OTHER)
        was_advised = any(advice.advised_label == row.label for advice in doubts[row.key])
        labelled.append(
            replace(case, row=row, first_label=doubts[row.key][0].first_label if was_advised else row.label)
        )
    # A class that was since renamed or merged says nothing about its rows.
    classes = {case.row.label for case in labelled}
    return [case if case.first_label in classes else replace(case, first_label=case.row.label) for case in labelled]


def weights_in_sheet(task: Task, design: Design) -> list[float]:
    """Returns each case's weight, in proportion to how many of the corpus's rows it stands for.

    It reads the chances from the sheet, so the corpus need not be at hand.
    """
    if not design.draw or not design.draw.by:
        return [float(case.is_drawn) for case in design.cases]
    reader = Reader.of_training_rows(task)
    cells = {place: cell for place, _, (cell,) in reader.cells([CHANCE])}

    def weight(case: Case) -> float:
        chance = probability(cells[case.place])
        if not chance:
            raise changed_cell(cells[case.place], case.place, CHANCE)
        return 1 / chance

    return [weight(case) if case.is_drawn else 0.0 for case in design.cases]
