"""Stored results with made-up evidence, for testing what is computed from results."""

import zlib

import numpy as np

from bench.leaderboard.official import is_on_codebook_board
from bench.probes import registry
from bench.probes.folds import cuts
from bench.probes.metrics import Evidence, prior_bits
from bench.results import store
from bench.storage import text_digest
from bench.tasks.catalog import suite_tasks
from bench.tasks.guesses import codebook_of
from bench.tasks.task import builtin_task


def revision_of(model):
    return text_digest(model)[:40]


def result(
    folder,
    model,
    task,
    protocol,
    skill,
    *,
    run=0,
    seed_noise=0.05,
    layers=2,
    slope=0.1,
    parameters=10**8,
    revision=None,
    probe="linear",
    seeds=None,
    sizes=None,
    whole=False,
    **changes,
):
    """`skill` is the mean margin of the right class. Every model finds the same rows hard.

    `slope` is the share of the last layer's score that the embeddings lack.
    """
    card, version = builtin_task(task).card, registry.with_probe(protocol, probe)
    seeds = seeds or list(version.seeds)
    splits = {name: getattr(card.expected, name) or 100 for name in ("train", "validation", "test")}
    classes, rows = (
        len(card.label.classes or card.label.ranges),
        splits["train" if protocol == "mdl" else "test"],
    )
    data, own = (np.random.default_rng(zlib.crc32(name.encode())) for name in (task, f"{model}{task}{run}"))
    labels, difficulty = data.integers(classes, size=rows).astype(np.uint8), data.normal(size=rows)
    samples = [size for size in card.train_sizes if protocol != "mdl" and size < splits["train"]]
    sizes = sizes or [*([0] if probe == "codebook" else []), *samples, splits["train"]]
    evidence, scores = {"labels": labels}, []
    if card.group:
        evidence["groups"] = np.arange(rows, dtype=np.int32) // 5
    for size in sizes:
        beside = {}
        margin = (
            skill * (max(size, 20) / sizes[-1]) ** 0.3
            + difficulty
            + seed_noise * (own.normal(size=(len(seeds), 1)) + own.normal(size=(len(seeds), rows)))
        )
        if protocol == "mdl":
            found = np.log2(1 + (classes - 1) * np.exp(-margin)).astype(np.float32)
            found[:, : cuts(rows)[0]] = np.log2(classes)
            if probe == "linear":
                blind = np.broadcast_to(prior_bits(labels), found.shape).astype(np.float32)
                saved = np.float32(np.log2(classes)) - found
                beside = {"blind": blind, "beyond_words": saved / 4, "beyond_surface": saved / 8}
        else:
            found = np.where(margin > 0, labels, (labels + 1) % classes).astype(np.uint8)
        metrics = version.score(Evidence(labels, classes, found, beside))
        evidence |= {f"n{size}": found} | {f"n{size}.{name}": array for name, array in beside.items()}
        scores += [
            {
                "layer": layer if version.probe and not whole else None,
                "train_size": size,
                "metric": name,
                "values": (values * (1 - slope * (layers - layer) / max(layers, 1))).tolist(),
            }
            for layer in (range(layers + 1) if version.probe and not whole else [layers])
            for name, values in metrics.items()
        ]
    fields = {
        "model": {
            "id": model,
            "revision": revision or revision_of(model),
            "origin": "baseline" if model.startswith("baseline:") else "hub",
            "architecture": "decoder" if "gpt" in model else "encoder",
            "parameters": parameters,
            "last_layer": layers,
        },
        "task": {
            "id": task,
            "builtin": True,
            "card_version": card.version,
            "role": card.role,
            "groups_fingerprint": text_digest(task) if card.group else None,
            "splits": splits,
            "fingerprint": card.expected.fingerprint or text_digest(task),
            "classes": list(map(str, range(classes))),
        }
        | changes.pop("task_info", {}),
        "settings": {
            "method": version.method.name,
            "with_surface": bool(version.metric("mdl_gain_beyond_surface")),
            "codebook": codebook_of(card).digest if version.method.reads_codebook else None,
            "protocol": protocol,
            "protocol_version": version.version,
            "layers": "whole" if whole else "all",
            "seeds": seeds,
            "train_sizes": sizes,
            "max_tokens": version.max_tokens or card.max_tokens,
            "cross_validation": False,
            "shuffle_labels": False,
            "tokenizer": None,
            "trust_remote_code": False,
            "precision": "fp32",
        },
        "departures": [],
        "texts": {"total": rows, "cut": 0, "without_tokens": 0, "cut_at": 300},
        "device": "cpu",
        "versions": {},
        "seconds": {},
        "created": "2026-01-01T00:00:00+00:00",
        "layer_weights": {model: {1: 0.25, 2: 0.75}} if whole else {},
        "scores": scores,
    }
    return store.save(folder, fields | changes, evidence)


def board_tasks():
    """What a submission is evaluated on."""
    return list(dict.fromkeys(task for name in ("lite", "coding", "authors") for task in suite_tasks(name)))


def suite(folder, model, skill, tasks=None, **options):
    tasks = tasks or suite_tasks("lite")
    plain = [
        result(folder, model, task, protocol, skill, **options) for task in tasks for protocol in ("classic", "mdl")
    ]
    described = [task for task in tasks if is_on_codebook_board(builtin_task(task)) and "probe" not in options]
    return plain + [result(folder, model, task, "classic", skill, probe="codebook", **options) for task in described]
