"""Times the default run of a random-weight microsoft/deberta-v3-large: `python -m benchmarks.flagship`. For a GPU.

`lite` is read from BENCH_DATA_DIR. The files of `full` that are not there are made at their true size, from `lite`'s
posts and bills, so that their texts have real lengths. Scores mean nothing here.
"""

import csv
import json
import os
import tempfile
from itertools import cycle, islice
from pathlib import Path

import click
import torch
import transformers

from bench.results.store import load_all
from bench.tasks.dataset import prepare
from bench.tasks.task import load_task
from benchmarks.measure import run_bench

CONFIG = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "intermediate_size": 4096,
    "vocab_size": 128100,
    "position_buckets": 256,
    "norm_rel_ebd": "layer_norm",
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "pos_att_type": ["p2c", "c2p"],
}
SITES = ("fb-congress", "fb-wiki", "fitocracy", "reddit")
BILL_PAIRS = 3305


def write_posts(data: Path) -> None:
    for site in SITES:
        (source,) = load_task(f"{site}-gender").card.sources
        posts = islice(cycle(prepare(load_task(f"{site}-gender-lite")).rows), source.rows)
        (data / str(source.file)).parent.mkdir(exist_ok=True)
        with (data / str(source.file)).open("w", newline="", encoding="utf-8") as file:
            rows = ([at % 400, row.label, f"{row.texts[0]} {at}"] for at, row in enumerate(posts))
            csv.writer(file).writerow(["op_id", "op_gender", "post_text"])
            csv.writer(file).writerows(rows)


def write_bills(folder: Path) -> Path:
    """The real training file is pinned by its content, so this stands in under another name."""
    pairs = islice(cycle(prepare(load_task("bill-similarity-lite")).rows), BILL_PAIRS)
    with (folder / "bills.csv").open("w", newline="", encoding="utf-8") as file:
        rows = ([*(f"{at} {text}" for text in row.texts), row.label] for at, row in enumerate(pairs))
        csv.writer(file).writerows([["a", "b", "label"], *rows])
    (folder / "bills.yaml").write_text("sources: [{file: bills.csv}]\ntext: [a, b]\nlabel: label\nmax_tokens: 512\n")
    return folder / "bills.yaml"


@click.command()
@click.option("--tokenizer", default="FacebookAI/roberta-base", show_default=True)
def main(tokenizer: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        transformers.DebertaV2Model(transformers.DebertaV2Config(**CONFIG)).half().save_pretrained(work / "model")
        transformers.AutoTokenizer.from_pretrained(tokenizer).save_pretrained(work / "model")
        (work / "data").mkdir()
        for folder in Path(os.environ["BENCH_DATA_DIR"]).resolve().iterdir():
            if folder.name != "rtgender":
                (work / "data" / folder.name).symlink_to(folder)
        write_posts(work / "data")
        os.environ["BENCH_DATA_DIR"] = str(work / "data")
        full = [*(f"--task={site}-gender" for site in SITES), f"--task={write_bills(work)}"]
        options = ["--suite", "lite", *full, "--output", work / "results", "--plan", work / "plan.json"]
        usage = run_bench("run", "--model", work / "model", *options, cache=work / "cache")
        results = [stored.result for stored in load_all(work / "results")]
        encoding, probing = (sum(result.seconds[part] for result in results) for part in ("encode", "train"))
        print(
            f"{results[0].device}, torch {torch.__version__}, {results[-1].settings.precision}: {usage.seconds:.0f} s "
            f"(encoding {encoding:.0f}, probes and words {probing:.0f}), {usage.peak_gb:.1f} GB of memory; "
            f"planned {json.loads((work / 'plan.json').read_text())['seconds']:.0f} s"
        )


if __name__ == "__main__":
    main()
