"""The command lines that repeat stored results."""

from collections.abc import Sequence
from shlex import join

from bench.cards.catalog import suites
from bench.results.schema import SEEDS
from bench.results.store import Stored


def commands(results: Sequence[Stored]) -> list[str]:
    """The commands that repeat these results. A folder or a user's file is theirs to fill in."""
    protocols: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for result in (each.result for each in results):
        model, settings = result.model, result.settings
        words = [
            "bench",
            "run",
            "--model",
            model.id if model.origin != "folder" else "random:" * model.is_baseline + "FOLDER",
        ]
        words += ["--revision", model.revision] if model.origin == "hub" else []
        layers = settings.layers if isinstance(settings.layers, str) else ",".join(map(str, settings.layers))
        optional = {
            ("--layers", layers): layers != "last",
            ("--precision", settings.precision): model.origin != "baseline",
            ("--seeds", ",".join(map(str, settings.seeds))): settings.seeds != SEEDS[settings.protocol],
            ("--train-sizes", ",".join(map(str, settings.train_sizes))): "other training sizes" in result.departures,
            ("--max-tokens", str(settings.max_tokens)): f"max-tokens {settings.max_tokens}" in result.departures,
            ("--tokenizer", str(settings.tokenizer).rsplit("@", 1)[0]): settings.tokenizer,
            ("--trust-remote-code",): settings.trust_remote_code,
            ("--shuffle-labels",): settings.shuffle_labels,
        }
        words += [word for option, needed in optional.items() if needed for word in option]
        protocols.setdefault((tuple(words), result.task.id if result.task.builtin else "CARD.yaml"), []).append(
            settings.protocol
        )
    tasks: dict[tuple[str, ...], list[str]] = {}
    for (start, task), names in protocols.items():
        named = [] if set(names) == {"classic", "mdl"} else [f"--protocol={name}" for name in sorted(set(names))]
        tasks.setdefault((*start, *named), []).append(task)
    return [join([*start, *_task_options(ids)]) for start, ids in tasks.items()]


def _task_options(ids: Sequence[str]) -> list[str]:
    suite = next((name for name, members in suites().items() if set(members) == set(ids)), None)
    return ["--suite", suite] if suite else [word for task in ids for word in ("--task", task)]
