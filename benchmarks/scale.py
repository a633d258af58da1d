"""How time and memory grow with rows and models: `python -m benchmarks.scale`. All data here are made up."""

import os
import tempfile
from pathlib import Path

from benchmarks.measure import run_bench
from tests import made, simulated, true_shape

WIDTH = 256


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


if __name__ == "__main__":
    for measurement in (prepare_reddit, grow_rows, grow_site):
        with tempfile.TemporaryDirectory() as scratch:
            measurement(Path(scratch))
