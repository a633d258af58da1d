"""How time and memory grow with rows and models: `python -m benchmarks.scale [prepare|rows|site]`, on made-up data."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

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
        columns = ("--text-column", "text", "--label-column", "label")
        options = ("--layers", "all", "--protocol", "mdl", "--seeds", "0", "--output", folder / "results")
        usage = run_bench("run", "--model", model, "--data", table, *columns, *options, cache=folder / f"cache{rows}")
        print(
            f"{rows:,} rows: {usage.seconds:.0f} s, {usage.peak_gb:.2f} GB; a layer is {rows * WIDTH * 4e-9:.3f} GB",
            flush=True,
        )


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
    measurements = {"prepare": prepare_reddit, "rows": grow_rows, "site": grow_site}
    for chosen in sys.argv[1:] or measurements:
        with tempfile.TemporaryDirectory() as scratch:
            measurements[chosen](Path(scratch))
