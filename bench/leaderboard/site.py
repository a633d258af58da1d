"""Builds the static site from a folder of results. Every link is relative, and nothing is fetched from elsewhere."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from bench import __version__, citations
from bench.console import command_line, short_count
from bench.errors import InputError
from bench.leaderboard import charts as plots
from bench.leaderboard import official
from bench.leaderboard.conclusion import as_markdown
from bench.leaderboard.own_runs import OwnTask, own_tasks
from bench.leaderboard.questions import conclude
from bench.leaderboard.submission import Submission, read_submissions
from bench.leaderboard.views import METRIC_MEANINGS, BoardView, Site, answer, method_of
from bench.outputs import OutputFolder
from bench.probes import registry
from bench.results.commands import commands
from bench.results.export import HEADINGS, export_records, records
from bench.results.intervals import Estimate, intervals_between, side_of, why_no_verdict
from bench.results.published import declared_training
from bench.results.ranking import OTHER_SUITE, Standing, gain_from_doubling, gather
from bench.results.schema import FILE_NAME, READINGS, StudyNotes, load_notes
from bench.results.select import choose_probe
from bench.results.standard import why_unofficial
from bench.results.store import Stored, load_all, slug
from bench.storage import digest, shipped
from bench.tasks.catalog import card_files, suite_description, suite_tasks, suites
from bench.tasks.task import builtin_task


@dataclass(frozen=True)
class StudyView:
    name: str
    notes: StudyNotes | None
    figures: list[Path]

    def beside(self, figure: Path, suffix: str) -> Path | None:
        """Returns the figure's file in another format, or None if there is none."""
        return path if (path := figure.with_suffix(suffix)).is_file() else None

    @property
    def files(self) -> list[Path]:
        paths = (self.beside(figure, suffix) for figure in self.figures for suffix in (".svg", ".csv", ".pdf"))
        return list(filter(None, paths))

    def address(self, file: Path) -> str:
        return f"studies/{self.name}/{file.name}"

    @property
    def answer(self) -> list[str]:
        return self.notes.answer if self.notes else []


def study_folders(results: Path, is_official: bool, named: Iterable[Path]) -> list[Path]:
    """Finds the studies' folders: in `results/studies`, in the `named` places, and in `studies` beside `results`.

    The last is where `bench study` writes by default. Outside `results`, a folder counts only if it has a notes file.
    """
    folders = sorted(results.glob("studies/*/"))
    places = [
        *named,
        *([] if is_official and results.resolve().name == "leaderboard" else [results.resolve().parent / "studies"]),
    ]
    for place in places:
        folders += [
            notes.parent for notes in (place / FILE_NAME, *sorted(place.glob(f"*/{FILE_NAME}"))) if notes.is_file()
        ]
    return list({folder.resolve(): folder for folder in folders})


def find_studies(folders: Iterable[Path]) -> list[StudyView]:
    views: dict[str, StudyView] = {}
    for folder in folders:
        notes = load_notes(folder)
        name = folder.name
        figures = [path for path in folder.glob("*.svg") if not notes or path.stem in notes.figures]
        while name in views:
            name += "+"
        if figures:
            views[name] = StudyView(name, notes, sorted(figures, key=lambda path: (path.stem != "mdl_gain", path)))
    # The default probe's studies come first, since the boards open on it.
    return sorted(views.values(), key=lambda view: bool(view.notes and view.notes.probe != registry.DEFAULT_PROBE))


UNIT = 1e-6
"""The Compare page's data give each number as an integer multiple of this."""


def _in_units(values: Any) -> Any:
    return np.rint(np.array(values) / UNIT).astype(int).tolist()


def _javascript_call(name: str, value: Any) -> str:
    return f"{name}({json.dumps(value, separators=(',', ':'))});\n"


def _comparison_row(
    name: str, scores: Sequence[Estimate | None], has_verdict: Callable[[int, int], bool]
) -> dict[str, Any]:
    """Makes one row of the Compare page's data.

    `between[i]` compares the i-th model that has a score with each later one that has a score. For each pair it holds
    three numbers: the low and high ends of their difference's interval, and its side of 0 (null without a verdict).
    """
    present = {index: score for index, score in enumerate(scores) if score}
    places = list(present)
    between = []
    for order, to_later in enumerate(intervals_between(list(present.values()))):
        later = zip(places[order + 1 :], to_later.tolist(), _in_units(to_later), strict=True)
        between.append(
            [
                value
                for index, ends, in_units in later
                for value in (*in_units, side_of(*ends) if has_verdict(places[order], index) else None)
            ]
        )
    return {
        "name": name,
        "scores": [_in_units([score.value, *score.interval]) if score else None for score in scores],
        "between": between,
    }


def _comparison_rows(view: BoardView, scored: Sequence[Standing]) -> Iterator[dict[str, Any]]:
    rule = view.board.rule
    runs = [standing.entry.find(rule.tasks[0], rule) for standing in scored]

    def has_verdict(first: int, second: int) -> bool:
        first_run = runs[first]
        second_run = runs[second]
        return not (first_run and second_run and why_no_verdict(rule.metric, [first_run, second_run]))

    yield _comparison_row("Score", [standing.score for standing in scored], has_verdict)
    for task in rule.tasks + rule.controls if rule.tasks[1:] or rule.controls else ():
        if any(scores := [standing.by_task.get(task) for standing in scored]):
            yield _comparison_row(task, scores, has_verdict) | {"isControl": task in rule.controls}


def comparison_files(site: Site, views: Sequence[BoardView], results_folder: str) -> Iterator[tuple[str, str]]:
    """Yields the name and content of the Compare page's scripts: one for each board, then the list of boards."""
    boards = []
    # The official board ships with the package, so its commands need no --results.
    results_option = [] if site.is_official else [f"--results={results_folder}"]
    for view in views:
        scored = [standing for standing in view.board.standings if standing.score]
        if len(scored) < 2:
            continue
        names = [site.name(standing.entry.model) for standing in scored]
        details = {
            "id": view.id,
            "what": view.what_is_compared,
            "command": command_line("bench", "compare", *results_option, *view.compare_options),
            "arguments": list(map(command_line, names)),
            "rows": list(_comparison_rows(view, scored)),
        }
        boards.append({"id": view.id, "title": view.title, "models": names})
        yield f"compare/{view.id}.js", _javascript_call("boardLoaded", details)
    yield "compare-data.js", f"window.comparison = {json.dumps({'boards': boards, 'unit': UNIT})};\n"


def submissions_beside(results: Path) -> Path | None:
    """Finds the `submissions` folder that belongs to these results, if they are the repository's own."""
    folder = results.resolve()
    root = next((candidate.parent for candidate in (folder, folder.parent) if candidate.name == "leaderboard"), None)
    return root / "submissions" if root and (root / "submissions").is_dir() else None


def build_site(
    results_folder: Path,
    output: Path,
    submissions_folder: Path | None,
    probe: str | None = None,
    repository: str | None = None,
    studies: Sequence[Path] = (),
) -> Site:
    if repository and not re.fullmatch(r"https://[\w.:-]+(/[\w.~-]+)+/?", repository):
        raise InputError(f"--repository is an address such as https://github.com/OWNER/NAME, not '{repository}'.")
    results = load_all(results_folder, may_be_empty=results_folder.is_dir())
    submissions = None if submissions_folder is None else list(read_submissions(submissions_folder).values())
    if submissions is None:
        site = Site(
            results,
            gather(results, declared_training()),
            choose_probe([stored.result for stored in results], probe),
            False,
        )
    else:
        results = official.on_board(results, submissions)
        site = Site(results, official.entries_of(results, submissions), probe or _official_probe(results), True)
    study_views = find_studies(study_folders(results_folder, site.is_official, studies))
    # A page must not reveal a local path, so its commands give an absolute results folder by its name alone.
    folder = results_folder.resolve().name if results_folder.is_absolute() else results_folder.as_posix()
    # Everything is made before anything is replaced, so a failed build leaves the last site whole.
    OutputFolder(output, "site").write(dict(_files(site, submissions or [], study_views, folder, repository)))
    return site


def own_page(own: OwnTask) -> str:
    """Names the page of a user's own task. The hash keeps two ids with one slug apart."""
    return f"tasks/own-{slug(own.task.id)}-{digest(own.task.id)[:6]}.html"


def _official_probe(results: Sequence[Stored]) -> str:
    """Picks the probe that best covers the lite suite, so that one model's failed run does not stop a build."""
    lite = [stored.result for stored in results if stored.result.task.id in suite_tasks("lite")]
    runs = {probe: {(run.model.id, run.task.id) for run in lite if run.probe == probe} for probe in registry.probes()}
    return max(runs, key=lambda probe: len(runs[probe]))


def _templates(site: Site, studies: Sequence[StudyView], repository: str | None) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("leaderboard") / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "score": lambda value: f"{value:z.3f}".replace("-", "−"),
        "count_of": short_count,
    }
    today = date.today().isoformat()
    templates.globals |= {
        "site": site,
        "official": site.is_official,
        "plots": plots,
        "headings": HEADINGS,
        "metrics": METRIC_MEANINGS,
        "version": __version__,
        "today": today,
        "repository": repository and repository.rstrip("/"),
        "bibtex": [citations.software(today[:4], repository), citations.SOCIOPROBE, citations.TESS],
        "methods": registry.methods(),
        "method_of": method_of,
        "readings": READINGS,
        "answer": answer,
        "describe_suite": suite_description,
        "other_suite": OTHER_SUITE,
        "gain_from_doubling": gain_from_doubling,
        "cards": {name: builtin_task(name).card for name in sorted(card_files())},
        "suites": suites(),
        "studies": studies,
        "why_unofficial": why_unofficial,
    }
    return templates


def _files(
    site: Site, submissions: Sequence[Submission], studies: Sequence[StudyView], folder: str, repository: str | None
) -> Iterator[tuple[str, str | bytes]]:
    templates = _templates(site, studies, repository)
    own = own_tasks(site)
    conclusions = conclude(site.entries, site.names)
    pages = ["compare", "tasks", "method", "ethics", "submit", "cite"]
    pages += [
        name
        for name, content in (("labels", site.tess_views), ("studies", studies), ("findings", conclusions))
        if content
    ]
    templates.globals |= {
        "pages": ["index", *pages],
        "conclusions": conclusions,
        "own_page": own_page,
        "own_tasks": own,
    }

    def page(name: str, template: str, **values: Any) -> tuple[str, str]:
        return name, templates.get_template(template).render(root="../" * name.count("/"), here=name, **values)

    yield page("index.html", "index.html")
    for name in pages:
        yield page(f"{name}.html", f"{name}.html")
    if conclusions:
        yield "findings.md", as_markdown(conclusions)
    by_model = {submission.model: submission for submission in submissions}
    for entry in site.entries:
        results = site.results_of(entry)
        run_by = {official.RUN_BY.get(stored.path.parents[2].name) for stored in results if site.is_official}
        yield page(
            site.page(entry.model),
            "model.html",
            entry=entry,
            results=results,
            commands=commands(results),
            submission=by_model.get(entry.model.id),
            run_by=sorted(filter(None, run_by)),
        )
    for task in card_files():
        yield page(f"tasks/{task}.html", "task.html", task=task)
    for name, versions in groupby(
        sorted((own_task for own_task in own if not own_task.task.builtin), key=own_page), own_page
    ):
        yield page(name, "own_task.html", own_tasks=list(versions))
    for path in sorted((shipped("leaderboard") / "static").iterdir()):
        if not path.name.startswith("."):
            yield f"static/{path.name}", path.read_bytes()
    for study in studies:
        yield from ((study.address(path), path.read_bytes()) for path in study.files)
    views = [*(view for task in own for view in task.views), *site.views, *site.tess_views]
    yield from comparison_files(site, views, folder)
    flat = records(site.results)
    for form in ("csv", "json"):
        yield f"results.{form}", export_records(flat, form) + "\n"
