"""Stored results with made-up evidence, for testing what is computed from results."""

import zlib

import numpy as np

from bench.cards.catalog import suite_tasks
from bench.cards.task import builtin_task
from bench.protocols.confusion import SCORES, confusion, tallies
from bench.protocols.mdl import code_metrics, cuts
from bench.results import store
from bench.storage import text_digest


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
    parameters=10**8,
    revision=None,
    **changes,
):
    """`skill` is the mean margin of the right class. Every model finds the same rows hard."""
    card = builtin_task(task).card
    splits = {name: getattr(card.expected, name) or 100 for name in ("train", "validation", "test")}
    classes, rows = (
        len(card.label.classes or card.label.ranges),
        splits["train" if protocol == "mdl" else "test"],
    )
    data, own = (np.random.default_rng(zlib.crc32(name.encode())) for name in (task, f"{model}{task}{run}"))
    labels, difficulty = data.integers(classes, size=rows).astype(np.uint8), data.normal(size=rows)
    sizes = [size for size in card.train_sizes if protocol != "mdl" and size < splits["train"]] + [splits["train"]]
    evidence, scores = {"labels": labels}, []
    for size in sizes:
        margin = (
            skill * (size / sizes[-1]) ** 0.3
            + difficulty
            + seed_noise * (own.normal(size=(5, 1)) + own.normal(size=(5, rows)))
        )
        if protocol == "mdl":
            found = np.log2(1 + (classes - 1) * np.exp(-margin)).astype(np.float32)
            found[:, : cuts(rows)[0]] = np.log2(classes)
            metrics = code_metrics(found.sum(1, dtype=float), labels, classes)
        else:
            found = np.where(margin > 0, labels, (labels + 1) % classes).astype(np.uint8)
            counts = tallies(np.stack([confusion(each, labels, classes) for each in found]))
            metrics = {name: score(*counts) for name, score in SCORES.items()}
        evidence[f"n{size}"] = found
        scores += [
            {
                "layer": layer,
                "train_size": size,
                "metric": name,
                "values": (values * (0.9 + 0.1 * layer / layers)).tolist(),
            }
            for layer in range(layers + 1)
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
            "groups_fingerprint": None,
            "splits": splits,
            "fingerprint": card.expected.fingerprint or text_digest(task),
            "classes": list(map(str, range(classes))),
        }
        | changes.pop("task_info", {}),
        "settings": {
            "protocol": protocol,
            "protocol_version": 1,
            "layers": "all",
            "seeds": [0, 1, 2, 3, 4],
            "train_sizes": sizes,
            "max_tokens": card.max_tokens,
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
        "scores": scores,
    }
    return store.save(folder, fields | changes, evidence)


def suite(folder, model, skill, tasks=None, **options):
    return [
        result(folder, model, task, protocol, skill, **options)
        for task in tasks or suite_tasks("lite")
        for protocol in ("classic", "mdl")
    ]
