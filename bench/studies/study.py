"""Loads a study's question and models, runs what it lacks, and writes its figures and tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from bench.console import notice
from bench.errors import BenchError, InputError, suggestion
from bench.models.identity import TFIDF, TYPING, UNTRAINED
from bench.models.resolve import split_name
from bench.outputs import OutputFolder
from bench.probes.registry import probing_names
from bench.results.ranking import FEW_LABELS_ROLES
from bench.results.schema import FILE_NAME, StudyNotes
from bench.runs.options import Options, Selection, about_age_or_gender
from bench.runs.plan import Plan
from bench.runs.run import dry_run, gather_data
from bench.schema import OneOrMore, Schema
from bench.storage import shipped
from bench.studies.chat import asking, chat, with_bases
from bench.studies.findings import Findings, data_of, draw
from bench.studies.papers import analyse, with_selectivity
from bench.studies.sweep import Sweep, resolve_named, sweep
from bench.yamlfile import read_yaml


class StudyModel(Schema):
    id: str
    words: PositiveInt | None = None
    """How many words it was pre-trained on."""
    base: str | None = None
    """The model that it was instruction-tuned from."""


class Study(Schema):
    question: str
    analysis: Literal["families", "pretraining-data", "layers", "stilts", "small-sample", "transfer", "chat"]
    suite: OneOrMore[str] = []
    tasks: OneOrMore[str] = []
    protocols: OneOrMore[str] = []
    models: list[
        Annotated[StudyModel, BeforeValidator(lambda model: {"id": model} if isinstance(model, str) else model)]
    ] = Field(min_length=1)


def load_study(name: str) -> Study:
    built_in = {path.stem: path for path in sorted(shipped("tasks").glob("studies/*.yaml"))}
    path = built_in.get(name.lower(), Path(name))
    if not path.is_file():
        raise InputError(
            f"There is no study '{name}'.{suggestion(name, built_in)} The studies are {', '.join(built_in)}."
        )
    return Study.parse(read_yaml(path), name)


def _as_in_the_paper(study: Study, selection: Selection, options: Options) -> tuple[Selection, Options]:
    """Narrows the tasks to those that a paper's study is about, and sets the layers that it reads."""
    wants_tess = study.analysis == "small-sample"
    if not wants_tess and not set(options.protocols) <= set(probing_names()):
        raise InputError("This study probes frozen models; only small-sample takes --protocol finetune.")
    if options.shuffle_labels and study.analysis not in ("families", "layers"):
        raise InputError("--shuffle-labels is for the families, layers and multilingual studies.")
    tasks = [
        task
        for task in selection.tasks
        if task.id in selection.required or (task.card.role in FEW_LABELS_ROLES) == wants_tess
    ]
    tasks.sort(key=lambda task: task.card.role == "control")
    if not tasks:
        raise InputError(f"That suite has no task for this study; its own is {' and '.join(study.suite)}.")
    # Run every layer even where only the last is shown, so that the studies and the leaderboard share their runs.
    options = replace(options, layers="last" if wants_tess else "all", shuffle_labels=False)
    options = replace(options, study_reads="all" if study.analysis in ("layers", "stilts") else "last")
    return replace(selection, tasks=tasks), options


def _for_references(study: Study, options: Options) -> Options:
    """Returns the options for the reference lines: the last layer, and frozen, as TF-IDF cannot be fine-tuned."""
    protocols = ("classic",) if study.analysis == "small-sample" else options.protocols
    return replace(options, protocols=protocols, study_reads="last")


def _bases(study: Study, names: Sequence[str], base: str | None) -> dict[str, str]:
    return dict.fromkeys(names, base) if base else {model.id: model.base for model in study.models if model.base}


def plan_study(
    study: Study,
    models: Sequence[str],
    selection: Selection,
    options: Options,
    references: Sequence[str] | None,
    base: str | None,
) -> Plan:
    """Plans the runs that `run_study` would make. It downloads neither data nor weights."""
    names = list(models) or [model.id for model in study.models]
    if study.analysis == "chat":
        names = with_bases(names, _bases(study, names, base))
        runs = [([*map(asking, names), *names], replace(options, study_reads="whole"))]
        selection = about_age_or_gender(selection)
    elif study.analysis == "transfer":
        # Plan it as an MDL run, which costs about the same. It stores no result, so no job may count as done.
        unstored = replace(options, protocols=("mdl",), output=options.output / "transfer")
        runs = [([*names, *([TFIDF, TYPING] if references is None else references)], unstored)]
        selection = about_age_or_gender(selection)
    else:
        selection, paper_options = _as_in_the_paper(study, selection, options)
        references = [TFIDF, UNTRAINED + split_name(names[0])[1]] if references is None else references
        runs = [(names, paper_options), (list(references), _for_references(study, paper_options))]
        runs += [(names, replace(paper_options, shuffle_labels=True))] if options.shuffle_labels else []
    attempts = Sweep()
    plans = []
    for its_names, its_options in runs:
        resolved = []
        for name in its_names:
            with attempts.reporting(name):
                resolved.append(resolve_named(name))
        plans += [dry_run(resolved, selection, its_options)] if resolved else []
    if not plans:
        raise BenchError(f"The study cannot be made without {names[0]}; the lines above say why it failed.")
    steps = [step for plan in plans for step in plan.steps]
    return replace(max(plans, key=lambda plan: len(plan.steps)), steps=steps)


def run_study(
    study: Study,
    models: Sequence[str],
    selection: Selection,
    options: Options,
    references: Sequence[str] | None,
    ray: str | None,
    output: Path,
    base: str | None = None,
) -> Findings:
    """Runs a study, and writes its folder.

    `references` are the models to draw as reference lines; None means TF-IDF and the first model untrained.
    """
    folder = OutputFolder(output, "study", repr(study.question), marker=FILE_NAME)
    folder.check()
    names = list(models) or [model.id for model in study.models]
    if study.analysis == "chat":
        findings = chat(names, _bases(study, names, base), selection, replace(options, study_reads="whole"), ray)
        write_findings(study.question, options.probe, findings, folder)
        return findings
    if base:
        raise InputError("--base is for the chat study.")
    if study.analysis == "transfer":
        from bench.studies.transfer import transfer

        findings = transfer(names, references, selection, options)
        write_findings(study.question, options.probe, findings, folder)
        return findings
    if options.layers:
        raise InputError("--layers is for the transfer study; this one reads the layers that its paper names.")
    words = {model.id: model.words for model in study.models if model.words}
    if study.analysis == "pretraining-data" and (unknown := [name for name in names if name not in words]):
        raise InputError(
            f"The study does not say how many words {unknown[0]} saw; copy tasks/studies/pretraining-data.yaml, "
            "list your models there with `words:`, and give that file as the study."
        )
    selectivity = options.shuffle_labels
    selection, options = _as_in_the_paper(study, selection, options)
    ready, _ = gather_data(selection, options)
    runs = sweep(names, ready, options, ray)
    if not runs.results or (study.analysis == "stilts" and names[0] in runs.failures):
        raise BenchError(f"The study cannot be made without {names[0]}; the lines above say why it failed.")

    if references is None:
        described = {name: results[0].result.model for name, results in runs.results.items()}
        trained = [
            name for name, model in described.items() if model.architecture != "vectors" and not model.is_baseline
        ]
        references = [TFIDF, *(UNTRAINED + split_name(name)[1] for name in trained[:1])]
    controls = sweep(references, ready, _for_references(study, options), ray)
    findings = analyse(study.analysis, runs.results, controls.results, words)
    if selectivity:
        shuffled = sweep(list(runs.results), ready, replace(options, shuffle_labels=True), ray)
        if shuffled.failures:
            raise BenchError("The runs on shuffled labels failed; the lines above say why.")
        findings = with_selectivity(findings, shuffled.results)
    write_findings(study.question, options.probe, findings, folder)
    for name, failure in (runs.failures | controls.failures).items():
        notice(f"Left out {name}. {failure}")
    return findings


def write_findings(question: str, probe: str, findings: Findings, folder: OutputFolder) -> None:
    metrics = dict.fromkeys(point.metric for point in findings.points)
    figures = findings.figures | {metric: (draw(findings, metric), data_of(findings, metric)) for metric in metrics}
    notes = StudyNotes(
        format_version=1,
        question=question,
        figures=list(figures),
        tables=list(findings.tables.values()),
        probe=probe,
        answer=findings.answer,
        y_prefix=findings.y_prefix,
    )
    files: dict[str, str | bytes] = {FILE_NAME: notes.model_dump_json() + "\n"}
    for name, (figure, data) in figures.items():
        files[f"{name}.csv"] = data
        files |= {f"{name}.{form}": figure.as_bytes(form) for form in ("svg", "pdf")}
    for name, table in findings.tables.items():
        files |= {f"{name}.md": table.as_text("pipe") + "\n", f"{name}.tex": table.as_text("latex") + "\n"}
    folder.write(files)
