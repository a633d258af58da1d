"""How time and memory grow with rows and models: `python -m benchmarks.scale [PART]`, on made-up data."""

import json
import os
import random
import shutil
import sys
import tempfile
from itertools import accumulate
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from bench.models.checks import SAMPLE_TEXTS
from benchmarks.coding import COLUMNS
from benchmarks.measure import run_bench
from tests import made, simulated, true_shape

WIDTH = 256
ACTIONS = {
    "sort": "document.querySelector('section:not([hidden]) [data-sort=model] button').click()",
    "switch metric": "document.querySelector('[value=macro_f1]').click()",
    "search": "form.elements.q.value = 'model-1'; form.dispatchEvent(new Event('input'))",
}
UNTIL_PAINTED = """async () => {
    const start = performance.now();
    %s;
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def prepare_reddit(folder: Path) -> None:
    (folder / "rtgender").mkdir()
    true_shape.rtgender_file(folder / "rtgender/reddit_posts.csv", "reddit")
    os.environ["BENCH_DATA_DIR"] = str(folder)
    for when in ("first", "again"):
        usage = run_bench("data", "check", "reddit-gender", cache=folder / "cache")
        print(f"preparing 1,453,512 rows, {when}: {usage.seconds:.1f} s, {usage.peak_gb:.2f} GB", flush=True)


def grow_rows(folder: Path) -> None:
    model = made.model_folder(folder / "model", hidden_size=WIDTH)
    for rows in (2_000, 20_000, 200_000):
        table = made.write_csv(folder / f"{rows}.csv", made.survey_rows(rows))
        options = ("--layers", "all", "--protocol", "mdl", "--seeds", "0", "--output", folder / "results")
        usage = run_bench("run", "--model", model, "--data", table, *COLUMNS, *options, cache=folder / f"cache{rows}")
        print(
            f"{rows:,} rows: {usage.seconds:.0f} s, {usage.peak_gb:.2f} GB; a layer is {rows * WIDTH * 4e-9:.3f} GB",
            flush=True,
        )


def grow_words(folder: Path) -> None:
    """Texts of 30 words with a real text's mix of common and rare ones, and a few that hint at the class."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(3, 9))) for _ in range(50_000)]
    by_rank = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(label: int) -> str:
        hints = rng.choices(words[300 + 50 * label : 400 + 50 * label], k=2)
        return " ".join(hints + rng.choices(words, cum_weights=by_rank, k=28))

    for rows in (2_000, 20_000, 100_000):
        table = made.write_csv(
            folder / "rows.csv", [["text", "label"], *([text(at % 3), at % 3] for at in range(rows))]
        )
        options = ("--data", table, *COLUMNS, "--output", folder / f"results{rows}", "--plan", folder / "plan.json")
        usage = run_bench("run", "--model", "baseline:tfidf", *options, cache=folder / f"cache{rows}")
        planned = json.loads((folder / "plan.json").read_text())["seconds"]
        print(f"{rows:,} rows: {usage.seconds:.0f} s (planned {planned:.0f}), {usage.peak_gb:.2f} GB", flush=True)


def probe_wide_vectors(folder: Path) -> None:
    """16,000 training rows of 4,096 dimensions, one layer, with the words' scores cached by a first run."""
    rows = made.survey_rows(20_000)
    table, texts = made.write_csv(folder / "rows.csv", rows), list({row[1] for row in rows[1:]})
    vectors = np.random.default_rng(0).standard_normal((len(texts), 4096), dtype=np.float32)
    np.savez(folder / "wide.npz", texts=texts, vectors=vectors)
    options = ("--data", table, *COLUMNS, "--output", folder / "results", "--plan", folder / "plan.json")
    run_bench("run", "--model", "baseline:tfidf", *options, "--train-sizes", 20_000, cache=folder / "cache")
    usage = run_bench("run", "--model", folder / "wide.npz", *options, "--train-sizes", 20_000, cache=folder / "cache")
    planned = json.loads((folder / "plan.json").read_text())["seconds"]
    print(f"16,000 x 4,096, classic and mdl: {usage.seconds:.0f} s (planned {planned:.0f}), {usage.peak_gb:.2f} GB")


def grow_corpus(folder: Path) -> None:
    """Short texts, with word counts and with a narrow model, so that a model's own time does not hide the rest."""
    rng = random.Random(0)
    narrow = made.model_folder(folder / "narrow", hidden_size=128, num_hidden_layers=6)
    for rows, model in ((100_000, "baseline:tfidf"), (1_000_000, "baseline:tfidf"), (1_000_000, narrow)):
        words = made.WORDS if model == narrow else " ".join(SAMPLE_TEXTS).split()
        corpus = [
            ["text", "label", "year"],
            *([" ".join(rng.choices(words[at % 2 :: 2], k=6)), at % 2, 1950 + at % 70] for at in range(rows)),
        ]
        work = Path(tempfile.mkdtemp(dir=folder))
        path, sheet, cache = made.write_csv(work / "corpus.csv", corpus), work / "sheet.csv", work / "cache"
        run_bench("sample", "--data", path, *COLUMNS[:2], "--rows", 500, "--output", sheet, cache=cache)
        files = ("--data", sheet, *COLUMNS, "--unlabelled", path, "--output", work / "out.csv")
        usage = run_bench("label", "--model", model, *files, "--by", "year:10", cache=cache)
        print(f"labelling {rows:,} rows with {model}: {usage.seconds:.0f} s, {usage.peak_gb:.2f} GB", flush=True)


def grow_site(folder: Path) -> None:
    for number in range(200):
        simulated.suite(
            folder / "board",
            f"org/model-{number}",
            0.5 + number / 200,
            layers=12,
            parameters=(20 + number) * 10**6,
        )
    usage = run_bench(
        "site", "build", "--results", folder / "board", "--output", folder / "site", cache=folder / "cache"
    )
    front = (folder / "site/index.html").stat().st_size
    print(f"a site of 200 models: {usage.seconds:.0f} s, {usage.peak_gb:.2f} GB; front page {front / 1e6:.1f} MB")
    time_front_page(folder / "site/index.html")


def time_front_page(path: Path) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=made.OFFLINE_CHROMIUM
        ).new_page()
        page.goto(path.as_uri())
        delays = {"load": page.evaluate("performance.getEntriesByType('navigation')[0].duration")}
        delays |= {name: page.evaluate(UNTIL_PAINTED % action) for name, action in ACTIONS.items()}
    print("its front page in Chromium:", ", ".join(f"{name} {delay:.0f} ms" for name, delay in delays.items()))


if __name__ == "__main__":
    measurements = {
        "prepare": prepare_reddit,
        "rows": grow_rows,
        "words": grow_words,
        "wide": probe_wide_vectors,
        "label": grow_corpus,
        "site": grow_site,
    }
    for chosen in sys.argv[1:] or measurements:
        with tempfile.TemporaryDirectory() as scratch:
            measurements[chosen](Path(scratch))
