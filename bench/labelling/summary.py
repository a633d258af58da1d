"""What `bench label` says of a corpus: only the figures that hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.analysis.bootstrap import Estimate, with_interval
from bench.data.coders import describe_agreement, describe_disputes, describe_model_agreement
from bench.data.labels import MIN_ROWS, listed
from bench.labelling.coded import Coded
from bench.labelling.corpus import Corpus
from bench.labelling.probe import Probe
from bench.labelling.shares import FEWEST_IN_A_GROUP, Sample, Shares, Tally, how_unlike, shares_of, stratum_sizes
from bench.results.names import natural_order, weights_in_words
from bench.results.tables import Table

Summary = dict[str, Any]
ROWS_PRINTED = 60


def why_no_shares(probe: Probe, found: Tally, corpus: Corpus, coded: Coded) -> str | None:
    """No test can show that rows were drawn at random, though some show that they were not."""
    if not len(coded.is_sampled) or (coded.design and coded.why_no_sample):
        return coded.why_no_sample
    sample = Sample.of(probe, corpus, coded)
    if len(sample.units) < MIN_ROWS or len(np.unique(sample.units)) < 2:
        return f"Shares need at least {MIN_ROWS} randomly drawn rows, beside any from --code-next; code some."
    if coded.design:
        uncoded = np.setdiff1d(
            np.flatnonzero(stratum_sizes(corpus, coded)), corpus.strata.of_rows[coded.positions[coded.is_sampled]]
        )
        names = [corpus.strata.names[at] for at in uncoded]
        return (
            f"There are no shares, since no row of {listed(names)} is coded yet; code further down." if names else None
        )
    if unlike := how_unlike(sample, found):
        return (
            f"The corpus's texts are unlike the coded ones: {unlike}. Expect a lower macro-F1 there; for shares, "
            "code a sheet that `bench sample` draws from this corpus."
        )
    return coded.why_no_sample


def _figures(shares: Shares | None, at: int) -> dict[str, float | None]:
    values = [float(each[at]) for each in (shares.value, shares.low, shares.high)] if shares else [None] * 3
    return dict(zip(("share", "low", "high"), values, strict=True))


def _by_group(sample: Sample | None, found: Tally, corpus: Corpus, coded: Coded) -> Summary:
    names, classes, sizes = corpus.groups.names, coded.dataset.classes, found.predicted.sum(axis=1).tolist()
    shares = [
        shares_of(sample.where(sample.groups == at), sample, found.probability_sums[at], size) if sample else None
        for at, size in enumerate(sizes)
    ]
    counts = [
        {"rows": size, "coded": int((coded.groups[coded.is_sampled] == at).sum())} for at, size in enumerate(sizes)
    ]
    contrasts = []
    for a, b in corpus.groups.pairs():
        first, second = shares[a], shares[b]
        gaps = first.minus(second).tolist() if first and second else [[None] * 3] * len(classes)
        contrasts += [
            {"a": names[a], "b": names[b], "class": name, "difference": gap, "low": low, "high": high}
            for name, (gap, low, high) in zip(classes, gaps, strict=True)
        ]
    groups = [
        {"group": group, "class": name, **_figures(its_shares, at), **its_counts}
        for group, its_shares, its_counts in zip(names, shares, counts, strict=True)
        for at, name in enumerate(classes)
    ]
    return {"by": [column.name for column in corpus.groups.columns], "groups": groups, "contrasts": contrasts}


def summarise(probe: Probe, f1: Estimate | None, found: Tally, corpus: Corpus, coded: Coded) -> Summary:
    why_not = why_no_shares(probe, found, corpus, coded)
    sample = None if why_not else Sample.of(probe, corpus, coded)
    shares = shares_of(sample, sample, found.probability_sums.sum(axis=0), found.labelled) if sample else None
    counts = zip(coded.dataset.classes, probe.known.counts.tolist(), found.predicted.sum(axis=0).tolist(), strict=True)
    summary = {
        "coded_rows": len(coded.is_sampled),
        "code_next_rows": int((~coded.is_sampled).sum()),
        "rows": found.rows,
        "labelled_rows": found.labelled,
        "macro_f1": f1.record if f1 else None,
        "classes": {
            name: _figures(shares, at) | {"coded": its_coded, "predicted": predicted}
            for at, (name, its_coded, predicted) in enumerate(counts)
        },
        "rows_for_the_same_precision": round(min(shares.rows_alone, 1e9)) if shares else None,
        "why_no_shares": why_not,
    }
    return summary | _by_group(sample, found, corpus, coded) if corpus.groups.columns else summary


def _percentages(record: Summary, value: str = "share", sign: str = "") -> list[str]:
    return ["" if record[value] is None else f"{100 * record[key]:{sign}z.1f}" for key in (value, "low", "high")]


def tables(found: Summary) -> dict[str, Table]:
    """By the name that each has in a write-up."""
    has_shares, ends = not found["why_no_shares"], ["95% interval from", "to"]
    rows = [
        [name, *(_percentages(its) if has_shares else ()), str(its["predicted"]), str(its["coded"])]
        for name, its in sorted(found["classes"].items(), key=lambda item: natural_order(item[0]))
    ]
    header = ["class", *(["share (%)", *ends] if has_shares else ()), "rows predicted", "rows coded"]
    made = {"shares": Table("Each class in the whole corpus", header, rows)}
    if has_shares and "groups" in found:
        rows = [
            [its["class"], its["group"], *_percentages(its), str(its["coded"])] for its in _by_class(found, "groups")
        ]
        header = ["class", ", ".join(found["by"]), "share (%)", *ends, "rows coded"]
        made["groups"] = Table("Each class's share in each group", header, rows, names=2)
        rows = [
            [its["class"], its["a"], its["b"], *_percentages(its, "difference", "+")]
            for its in _by_class(found, "contrasts")
        ]
        header = ["class", "A", "B", "A minus B (points)", *ends]
        made["contrasts"] = Table("Differences between groups, not corrected for their number", header, rows, names=3)
    return made


def _by_class(found: Summary, key: str) -> Sequence[Summary]:
    return sorted(found[key], key=lambda record: natural_order(record["class"]))


def how_held_out(found: Summary) -> str:
    return f"leaving out {'a twentieth' if found['layer_weights'] else 'one'} at a time"


def f1_in_words(found: Summary) -> str:
    return with_interval(**found["macro_f1"], named="95% interval")


def describe(found: Summary) -> str:
    blank, sampled = found["rows"] - found["labelled_rows"], found["coded_rows"] - found["code_next_rows"]
    lines = [f"{found['labelled_rows']:,} rows labelled by {found['model']}"]
    lines[0] += f", and {blank:,} left blank." if blank else "."
    if found["layer_weights"] and found["coded_rows"]:
        lines.append(f"It was read whole, with these weights: {weights_in_words(found['layer_weights'])}.")
    if not found["why_no_shares"]:
        lines.append(f"Expect a macro-F1 of {f1_in_words(found)}, from {sampled:,} random rows, {how_held_out(found)}.")
    elif found["macro_f1"]:
        lines.append(f"Measured on the coded rows, {how_held_out(found)}, macro-F1 is {f1_in_words(found)}.")
    if found["macro_f1"]:
        lines.append(
            "That differs a little from the figure of `bench run`, whose probes learn from four fifths of the rows."
        )
    if agreed := found["agreement"]:
        lines.append(f"{describe_agreement(agreed)}; {describe_disputes(agreed)}.")
        lines += [describe_model_agreement(agreed, "the model")] if agreed["model_with_coder"] is not None else []

    for name, table in tables(found).items():
        if name != "shares" and len(table.rows) > ROWS_PRINTED:
            lines += ["", f"{table.caption}: {len(table.rows):,} rows, which --write-up FOLDER and --json give."]
        else:
            lines += ["", f"{table.caption}:", table.as_text()]
    if found["why_no_shares"]:
        return "\n".join([*lines, "", f"Counts of predictions are not shares. {found['why_no_shares']}"])
    if few := list(dict.fromkeys(its["group"] for its in found.get("groups", ()) if its["share"] is None)):
        lines += ["", f"A group needs {FEWEST_IN_A_GROUP} coded rows for its shares, and {listed(few)} lack them."]
    alone = found["rows_for_the_same_precision"]
    return "\n".join(
        [*lines, "", f"Without the model, shares this precise would take about {alone:,} random coded rows."]
    )
