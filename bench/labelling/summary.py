"""What `bench label` says of a corpus: only the figures that hold."""

from typing import Any

from bench.analysis.bootstrap import Estimate
from bench.data.labels import MIN_ROWS
from bench.labelling.coded import Coded
from bench.labelling.corpus import Corpus
from bench.labelling.probe import Probe
from bench.labelling.shares import Tally, class_shares, how_unlike
from bench.results.export import render

HOW_TO_GET_SHARES = "For each class's share of the corpus, code rows drawn from it at random, and pass --random-sample."


def why_no_shares(probe: Probe, found: Tally, is_random_sample: bool, is_filtered: bool) -> str | None:
    """No test can show that rows were drawn at random, though some show that they were not."""
    groups, sampled = probe.known.groups, probe.is_sampled
    if sampled.sum() < MIN_ROWS or (groups is not None and len(set(groups[sampled])) < 2):
        return f"Shares need at least {MIN_ROWS} randomly drawn rows, beside any from --code-next; code some."
    if unlike := how_unlike(probe, found):
        return (
            f"The corpus's texts are unlike the coded ones: {unlike}. Expect a lower macro-F1 there; for shares, "
            "code a random sample of this corpus and pass --random-sample."
        )
    if is_random_sample and is_filtered:
        return (
            "There are no shares, since --where chose among the coded rows. If those that are left are a random "
            "sample of this corpus all the same, save them as a file of their own."
        )
    return None if is_random_sample else HOW_TO_GET_SHARES


def summarise(
    probe: Probe, f1: Estimate, found: Tally, corpus: Corpus, coded: Coded, is_random_sample: bool
) -> dict[str, Any]:
    classes, why_not = coded.dataset.classes, why_no_shares(probe, found, is_random_sample, coded.is_filtered)
    shares = [[None] * 3] * len(classes) if why_not else class_shares(probe, found, corpus).tolist()
    return {
        "coded_rows": len(probe.is_sampled),
        "code_next_rows": int((~probe.is_sampled).sum()),
        "rows": found.rows,
        "labelled_rows": found.labelled,
        "macro_f1": {"value": f1.value, "low": f1.interval[0], "high": f1.interval[1]},
        "classes": {
            name: {"share": share, "low": low, "high": high, "coded": int(coded), "predicted": int(predicted)}
            for name, (share, low, high), coded, predicted in zip(
                classes, shares, probe.known.counts, found.predicted, strict=True
            )
        },
        "why_no_shares": why_not,
    }


def describe(found: dict[str, Any], output: object) -> str:
    blank = found["rows"] - found["labelled_rows"]
    wrote = f"Wrote {output}: {found['labelled_rows']:,} rows labelled by {found['model']}"
    wrote += f", and {blank:,} left blank." if blank else "."
    f1 = "{value:.3f} (95% interval {low:.3f} to {high:.3f})".format(**found["macro_f1"])
    classes = found["classes"].items()
    counts = {name: [f"{its['predicted']:,}", f"{its['coded']:,}"] for name, its in classes}
    if found["why_no_shares"]:
        table = render(["class", "rows predicted", "rows coded"], [[name, *its] for name, its in counts.items()])
        measured = f"Measured on the coded rows, leaving out one at a time, macro-F1 is {f1}."
        return f"{wrote}\n{measured}\n\n{table}\n\nCounts of predictions are not shares. {found['why_no_shares']}"
    rows = [
        [name, f"{its['share']:.1%}", f"{its['low']:.1%} to {its['high']:.1%}", *counts[name]] for name, its in classes
    ]
    table = render(["class", "share of the corpus", "95% interval", "rows predicted", "rows coded"], rows)
    sampled = found["coded_rows"] - found["code_next_rows"]
    return (
        f"{wrote}\nExpect a macro-F1 of {f1}, by leave-one-out cross-validation on {sampled:,} random rows.\n\n{table}"
    )
