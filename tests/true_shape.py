"""Made-up files with the columns and row counts of the data sets that cannot be shipped."""

import csv
import hashlib
import random
from dataclasses import replace
from pathlib import Path

from bench.tasks.task import builtin_task
from tests.made import WORDS, write_csv

# Further columns, rows, rows by men, authors, empty texts and characters in a text.
RTGENDER = {
    "fb-congress": (["post_type"], 548_341, 413_011, 407, 38_206, 270),
    "fb-wiki": (["post_type"], 149_448, 49_756, 105, 16_431, 170),
    "fitocracy": ([], 318_535, 173_738, 99_930, 0, 80),
    "reddit": (["subreddit", "op_gender_visible"], 1_453_512, 1_148_591, 30_126, 0, 200),
}


def rtgender_file(path, site):
    more, rows, men, authors, empty, length = RTGENDER[site]
    filler = ('Some words, "quoted" words and a café.\n' * 9)[:length]
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["op_id", "op_gender", "post_id", "post_text", *more])
        for row in range(rows):
            text = "" if row * 7919 % rows < empty else f"{row} {filler}"
            writer.writerow([row * authors // rows, "M" if row < men else "W", row, text, *("other" for _ in more)])
    return path


def _words(rng, start):
    return " ".join(rng.choices(WORDS[start : start + 10], k=4) + rng.choices(WORDS, k=3))


def bill_files(folder):
    rng = random.Random(0)
    for name, count in (("train", 3305), ("val", 472), ("test", 944)):
        header = ["sec_a_id", "sec_b_id", "sec_a_title", "sec_b_title", "sec_a_text", "sec_b_text", "label"]
        rows = [[row, row, "a", "b", _words(rng, 0), _words(rng, 40 - 10 * (row % 5)), row % 5] for row in range(count)]
        write_csv(folder / f"{name}_sub_sec_pairs.csv", [header, *rows])


def barrier_files(folder):
    rng = random.Random(0)
    return [
        write_csv(
            folder / f"regbar_{name}.csv",
            [["text", "label"], *([_words(rng, 10 * (row % 2)), row % 2] for row in range(count))],
        )
        for name, count in (("train", 2401), ("test", 300))
    ]


def served_from(name, address, folder):
    """A built-in task whose sources are the files in `folder`, pinned in the ways that its card pins them."""
    task, sources = builtin_task(name), []
    for source in task.card.sources:
        filename = Path(source.file).name
        pins = {"url": f"{address}/{filename}"}
        if source.sha256:
            pins["sha256"] = hashlib.sha256((folder / filename).read_bytes()).hexdigest()
        if source.git_blob:
            content = (folder / filename).read_bytes()
            pins["git_blob"] = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
        sources.append(source.model_copy(update=pins))
    return replace(task, card=task.card.model_copy(update={"sources": sources}))


def files_in(folder, asked=None):
    def answer(_, path, __):
        if asked is not None:
            asked.append(path)
        return 200, (folder / path[1:]).read_bytes()

    return answer
