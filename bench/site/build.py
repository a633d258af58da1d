"""Results in, a static site out. Every link is relative and nothing is fetched from elsewhere."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import jinja2

from bench import __version__, citations
from bench.analysis.boards import gather
from bench.analysis.export import HEADINGS, export_records
from bench.analysis.firmness import OTHER_SUITE
from bench.analysis.probes import choose_probe
from bench.analysis.published import declared_training
from bench.analysis.ranking import gain_from_doubling
from bench.analysis.records import records
from bench.cards.catalog import card_files, suite_description, suite_tasks, suites
from bench.cards.task import builtin_task
from bench.conclusions.conclusion import as_markdown
from bench.conclusions.questions import conclude
from bench.console import short_count
from bench.errors import InputError
from bench.methods import registry
from bench.outputs import OutputFolder
from bench.results.commands import commands
from bench.results.schema import READINGS
from bench.results.standard import why_unofficial
from bench.results.store import Stored, load_all
from bench.site import plots
from bench.site.answers import answer
from bench.site.comparison import comparison_files
from bench.site.own_runs import own_tasks
from bench.site.studies import StudyView, find_studies, study_folders
from bench.site.views import METRICS, Site, method_of
from bench.storage import shipped
from bench.submissions import official
from bench.submissions.files import Submission, read_submissions


def submissions_beside(results: Path) -> Path | None:
    """The repository's own results are shown only for the models in its `submissions` folder."""
    folder = results.resolve()
    root = next((each.parent for each in (folder, folder.parent) if each.name == "leaderboard"), None)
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
    found = find_studies(study_folders(results_folder, site.is_official, studies))
    # A page holds no local path, so a command on it names the folder as seen from beside it.
    folder = results_folder.resolve().name if results_folder.is_absolute() else results_folder.as_posix()
    # Everything is made before anything is replaced, so a failed build leaves the last site whole.
    OutputFolder(output, "site").write(dict(_files(site, submissions or [], found, folder, repository)))
    return site


def _official_probe(results: Sequence[Stored]) -> str:
    """The board opens on the probe that best covers the lite suite; one model's failed run must not stop a build."""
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
        "metrics": METRICS,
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
    templates, own = _templates(site, studies, repository), own_tasks(site)
    conclusions = conclude(site.entries, site.names)
    pages = ["compare", "tasks", "method", "ethics", "submit", "cite"]
    pages += [
        name
        for name, content in (("labels", site.tess_views), ("studies", studies), ("findings", conclusions))
        if content
    ]
    templates.globals |= {"pages": ["index", *pages], "conclusions": conclusions}

    def page(name: str, template: str, **values: Any) -> tuple[str, str]:
        return name, templates.get_template(template).render(root="../" * name.count("/"), here=name, **values)

    yield page("index.html", "index.html", own_tasks=own)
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
