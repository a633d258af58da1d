"""Which model is best under TESS's fine-tuning, and where that overtakes the frozen probe."""

from collections import Counter
from collections.abc import Mapping
from itertools import takewhile

from bench.analysis.boards import Entry, Rule
from bench.analysis.bootstrap import Estimate
from bench.analysis.ranking import rank
from bench.analysis.verdict import Verdict, side
from bench.cards.task import builtin_task
from bench.conclusions.conclusion import Cell, Conclusion, Exhibit, Figure, Models, measured, reading_of
from bench.console import listing
from bench.methods import registry
from bench.results.schema import READINGS, Reading

METHOD = (
    "Both learn from samples of the same size and are scored on the same test rows. Fine-tuning also reads the "
    "validation split's labels, to choose its learning rate and epoch, and the linear probe does not. It follows "
    "TESS's grid of five epochs, which gives a small sample few steps; a longer schedule might do better. "
    "A bold difference's 95% interval excludes 0."
)
RANKING_METHOD = (
    "A suite's board needs every task, and fine-tuning on them all is slow. This order is on the tasks that at least "
    "two models were fine-tuned on, and leaves out a model that lacks one. Models share a rank range where the 95% "
    "interval of their difference holds 0."
)


def _tuned_tasks(entry: Entry) -> list[str]:
    return sorted({task for task, protocol in entry.results if protocol and protocol.method.trains_model})


def fine_tuned_order(models: Models) -> Conclusion | None:
    times_run = Counter(task for entry in models.values() for task in _tuned_tasks(entry))
    tasks = tuple(sorted(task for task, count in times_run.items() if count > 1))
    protocol, answer = registry.with_probe("finetune", registry.DEFAULT_PROBE), []
    name_of = {id(entry): name for name, entry in models.items()}
    rows: list[list[Cell]] = []
    for size in sorted({size for task in tasks for size in builtin_task(task).card.train_sizes}):
        board = rank(list(models.values()), Rule(tasks, "macro_f1", protocol, train_size=size))
        places = [(name_of[id(each.entry)], each.score, each) for each in board.ranked if each.score]
        if len(places) < 2:
            continue
        (first, best, _), (second, next_best, _) = places[:2]
        answer.append(f"With {size:,} labels: {Verdict(best - next_best).sentence(first, second)}")
        for name, score, standing in places:
            by_task = (Figure.of(standing.by_task[task]) for task in tasks)
            rows.append([f"{size:,}", name, standing.range_in_words, Figure.of(score), *by_task])
    exhibit = Exhibit("Macro-F1 after fine-tuning", ["labels", "model", "rank range", "mean", *tasks], rows, names=2)
    question = "Which model is best when it is fine-tuned?"
    return Conclusion("fine-tuned-order", question, answer, [exhibit], RANKING_METHOD) if answer else None


def _both(entry: Entry, task: str, probe: str, reading: Reading) -> dict[int, tuple[Estimate, Estimate]]:
    """The frozen and the fine-tuned score, at each of the card's sizes that has both."""
    protocols, found = [registry.with_probe(name, probe) for name in ("classic", "finetune")], {}
    for size in builtin_task(task).card.train_sizes:
        rules = [Rule((task,), "macro_f1", protocol, train_size=size, reading=reading) for protocol in protocols]
        frozen, tuned = (measured(entry, task, rule) for rule in rules)
        if frozen and tuned:
            found[size] = frozen, tuned
    return found


def overtaking(gaps: Mapping[int, Estimate]) -> str:
    """`gaps` are fine-tuned minus frozen, by size."""
    sizes = sorted(gaps)
    ahead = list(takewhile(lambda size: side(gaps[size]) > 0, reversed(sizes)))
    behind = [f"{size:,}" for size in sizes if side(gaps[size]) < 0]
    if ahead:
        line = f"fine-tuning is ahead from {ahead[-1]:,} labels, there by {Figure.of(gaps[ahead[-1]])}"
    else:
        last = Figure.of(gaps[sizes[-1]], "+")
        line = f"fine-tuning has not overtaken the probe at {sizes[-1]:,} labels, where the difference is {last}"
    return line + (f". It is behind at {listing(behind)}" if behind else "")


def fine_tuning(models: Models) -> Conclusion | None:
    probe, answer = registry.DEFAULT_PROBE, []
    rows: list[list[Cell]] = []
    for name, entry in models.items():
        for task in _tuned_tasks(entry):
            scores = _both(entry, task, probe, reading_of(models))
            gaps = {size: tuned - frozen for size, (frozen, tuned) in scores.items()}
            if gaps:
                answer.append(f"For {name} on {task}, {overtaking(gaps)}.")
            for size, gap in gaps.items():
                difference = Figure.of(gap, "+", bool(side(gap)))
                rows.append([name, task, f"{size:,}", *map(Figure.of, scores[size]), difference])
    header = ["model", "task", "labels", "frozen", "fine-tuned", "difference"]
    exhibit = Exhibit(
        f"Macro-F1 of the {probe} probe on the {READINGS[reading_of(models)]}, and of fine-tuning",
        header,
        rows,
        names=2,
    )
    question = "Where does fine-tuning overtake the frozen probe?"
    return Conclusion("fine-tuning", question, answer, [exhibit], METHOD) if answer else None
