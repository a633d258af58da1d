"""Finds the stored results that a command means: by model, by set of rows, and by probe."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench.console import notice
from bench.errors import InputError, NotRun, suggestion
from bench.models.identity import MAJORITY, TFIDF, ModelOptions
from bench.models.resolve import resolve_model
from bench.probes.registry import check_probe, probes, protocols
from bench.results.names import Names, without_owner
from bench.results.schema import Reading, Result, TaskInfo, readings_in
from bench.results.store import Stored, load_all
from bench.storage import file_digest
from bench.tables.layout import column_key
from bench.tasks.rows import class_name


@dataclass(frozen=True)
class DataChoice:
    """Each field is the option of the same name."""

    label_column: str | None = None
    text_columns: Sequence[str] = ()
    fingerprint: str | None = None
    keep_labels: Sequence[str] = ()

    def allows(self, task: TaskInfo) -> bool:
        read = task.read_from
        if self.label_column and read and column_key(read.label) != column_key(self.label_column):
            return False
        if self.text_columns and read and _keys(read.text) != _keys(self.text_columns):
            return False
        kept = read.kept_labels if read and read.kept_labels else task.classes
        if self.keep_labels and set(map(class_name, kept)) != set(map(class_name, self.keep_labels)):
            return False
        asked = (self.fingerprint or "").lower()
        return task.data_id.startswith(asked) or task.fingerprint.startswith(asked)


def _keys(columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(column_key, columns))


def _describe(task: TaskInfo) -> str:
    read = task.read_from.describe() if task.read_from else f"classes {', '.join(task.classes[:4])}"
    return f"{read} (fingerprint {task.data_id})"


def choose_data(results: Sequence[Stored], choice: DataChoice, among: Collection[str] | None = None) -> list[str]:
    """Lists the `data_id`s of one task's results, the latest first. There are several only if a file was edited."""
    tasks: dict[str, TaskInfo] = {}
    for result in sorted((stored.result for stored in results), key=lambda result: result.created, reverse=True):
        known = tasks.get(result.task.data_id)
        if among is None or result.task.data_id in among:
            tasks[result.task.data_id] = known if known and known.read_from else result.task
    allowed = [task for task in tasks.values() if choice.allows(task)]
    if tasks and not allowed:
        there = "; ".join(map(_describe, tasks.values()))
        raise InputError(f"No result on {results[0].result.task.id} is on those columns or rows. There are: {there}.")
    if option := _option_that_chooses([task for task in allowed if not task.builtin]):
        raise InputError(
            f"{allowed[0].id} has results on {'; and on '.join(map(_describe, allowed))}. Choose with {option}."
        )
    return [task.data_id for task in allowed]


def other_data_note(results: Sequence[Stored], choice: DataChoice, chosen: str) -> str | None:
    """Says which of several sets of rows was chosen. An edited file and another file of the same name look alike."""
    dates = {
        result.task.data_id: f"{result.task.data_id} (first scored {result.created[:16].replace('T', ' ')} UTC)"
        for result in sorted((stored.result for stored in results), key=lambda result: result.created, reverse=True)
        if choice.allows(result.task)
    }
    if len(dates) < 2:
        return None
    others = ", ".join(text for data, text in dates.items() if data != chosen)
    return (
        f"{results[0].result.task.id} has results on several sets of rows, as when a file is edited. These are on "
        f"{dates[chosen]}; --fingerprint chooses among the others: {others}"
    )


def _option_that_chooses(tasks: Sequence[TaskInfo]) -> str | None:
    reads = [task.read_from for task in tasks if task.read_from]
    # The first release recorded no columns. One such result with the others' classes is taken for an earlier version.
    classes_without_columns = [set(task.classes) for task in tasks if not task.read_from]
    if len(classes_without_columns) > 1 or any(
        not classes.issuperset(task.classes) for classes in classes_without_columns for task in tasks
    ):
        return "--fingerprint"
    if len({column_key(read.label) for read in reads}) > 1:
        return "--label-column"
    if len({_keys(read.text) for read in reads}) > 1:
        return "--text-column"
    ways = {
        (_keys(read.group), frozenset(_keys(read.kept_labels)), *read.where, *read.files.items(), read.card)
        for read in reads
    }
    return "--fingerprint" if len(ways) > 1 else None


def find_results(name: str, folder: Path) -> list[Stored]:
    """Finds one model's results, from `MODEL`, `MODEL@REVISION` or a folder of them."""
    results = load_all(Path(name), may_be_empty=True) if Path(name).is_dir() else []
    return one_model(name, results or _by_name(name, load_all(folder), folder))


def named_among(name: str, results: Sequence[Stored]) -> list[Stored]:
    """Finds a model's results among the user's own and the published ones."""
    return _by_name(name, results, "The board")


def one_model(name: str, results: Sequence[Stored]) -> list[Stored]:
    # A run on own data also stores its baselines. They are dropped, unless nothing else would be left.
    for is_wanted in (
        lambda model: not model.needs_no_model,
        lambda model: model.id not in (TFIDF, MAJORITY),
        lambda model: model.id != MAJORITY,
    ):
        results = [stored for stored in results if is_wanted(stored.result.model)] or list(results)
    names = Names(stored.result for stored in results)
    models = sorted(
        f"{model}@{revision[:12]}" for model, revision in {names.key(stored.result.model) for stored in results}
    )
    if len(models) > 1:
        raise InputError(f"'{name}' could be any of {', '.join(models)}; name one of them.")
    return list(results)


def _by_name(name: str, everything: Sequence[Stored], folder: Path | str) -> list[Stored]:
    if exact := [stored for stored in everything if stored.result.model.id == name and not _is_model_folder(name)]:
        return exact
    model, _, revision = name.partition("@")
    if _is_model_folder(name):
        # Two checkpoints can have one folder name, so a folder is matched by its content, under whatever name.
        for content in _revisions_of(name):
            if same := [stored for stored in everything if stored.result.model.revision == content]:
                return [stored for stored in same if not stored.result.model.is_baseline] or same
        raise InputError(f"{folder} has no results of '{name}' as it is now; run it first.")
    if name.lower().endswith(".npz"):
        return _of_vector_file(Path(name).expanduser(), everything, folder)
    model = model.lower()
    ids = {stored.result.model.id for stored in everything}
    matching = {known for known in ids if known.lower() == model}
    if not matching:
        # `roberta-base` is how people name FacebookAI/roberta-base.
        matching = {known for known in ids if without_owner(known).lower() == model}
    results = [
        stored
        for stored in everything
        if stored.result.model.id in matching and stored.result.model.revision.startswith(revision.lower())
    ]
    if not results:
        raise NotRun(f"{folder} has no results of '{name}'.{suggestion(model, ids)}")
    return results


def _revisions_of(name: str) -> Iterator[str]:
    """Yields the revisions that a folder can have. With its own pooling, a revision covers its modules too."""
    for pooling in ("mean", "model"):
        with suppress(InputError):
            yield resolve_model(name, ModelOptions(pooling=pooling)).revision


def _of_vector_file(path: Path, everything: Sequence[Stored], folder: Path | str) -> list[Stored]:
    if not path.is_file():
        raise InputError(f"There is no file {path}; name the run instead, such as '{path.stem}'.")
    content = file_digest(path)
    if results := [stored for stored in everything if stored.result.model.file_sha256 == content]:
        return [stored for stored in results if stored.result.model.id == path.stem] or results
    raise InputError(f"{folder} has no results of {path} as it is now; run it first, or name an earlier run.")


def _is_model_folder(name: str) -> bool:
    return any((Path(name).expanduser() / file).is_file() for file in ("config.json", "adapter_config.json"))


def _first_probe_run_on_all(results: Sequence[Result], unit: Callable[[Result], Hashable]) -> str | None:
    used: dict[Hashable, set[str | None]] = {}
    for result in results:
        used.setdefault(unit(result), set()).add(result.probe)
    return next((probe for probe in probes() if all(probe in own for own in used.values())), None)


def shared_probe(results: Iterable[Result]) -> str | None:
    """Picks the first probe that leaves out no model's task, or else the first that leaves out no model."""
    probed = [result for result in results if result.probe]
    by_task = _first_probe_run_on_all(probed, lambda result: (result.model.id, result.model.revision, result.task.id))
    return by_task or _first_probe_run_on_all(probed, lambda result: result.model.id)


def choose_probe(results: Sequence[Result], asked: str | None) -> str:
    if asked:
        return check_probe(asked)
    if shared := shared_probe(results):
        return shared
    models = {probe: sorted({result.model.id for result in results if result.probe == probe}) for probe in probes()}
    who = "; ".join(
        f"{probe}: {', '.join(ids[:3])}{' and more' if ids[3:] else ''}" for probe, ids in models.items() if ids
    )
    raise InputError(
        f"These results share no probe ({who}), and scores of different probes cannot be set side by side. "
        "Choose one with --probe, or run the models again with the same --probe."
    )


def in_newest_versions(results: Sequence[Stored]) -> list[Stored]:
    """Drops the results of a retired protocol, if some result is from the version that replaced it."""
    current = {stored.result.method for stored in results if stored.result.protocol in protocols()}
    return [
        stored for stored in results if stored.result.protocol in protocols() or stored.result.method not in current
    ]


def in_one_reading(results: Sequence[Stored], reading: Reading | None = None) -> list[Stored]:
    """Keeps the results that may share a ranking: by default any whole models, or else single layers."""
    reading = reading or readings_in([stored.result for stored in results])[0]
    return [stored for stored in results if stored.result.is_read_as(reading)]


def under_probe(results: Iterable[Stored], probe: str) -> list[Stored]:
    """Keeps one probe's results, and the fine-tuned ones, which go with any probe."""
    return [stored for stored in results if stored.result.protocol and stored.result.probe in (probe, None)]


def for_one_table(results: Sequence[Stored], asked: str | None) -> list[Stored]:
    probe = choose_probe([stored.result for stored in results], asked)
    kept = under_probe(results, probe)
    if not kept:
        raise InputError(f"None of these results is from the {probe} probe; run with --probe {probe} first.")
    if len(kept) < len(results):
        notice(f"Showing the {probe} probe's results, and leaving out {len(results) - len(kept)} others (--probe).")
    elif any(stored.result.probe for stored in kept):
        notice(f"These results are from the {probe} probe.")
    return kept
