"""The tables, figure and methods paragraph about one labelling. They hold none of the texts."""

from collections.abc import Iterator
from datetime import date

from bench import __version__, citations
from bench.coding.corpus import Corpus, Groups
from bench.coding.summary import Summary, f1_in_words, how_held_out, is_f1_of_corpus, tables, what_intervals_are_about
from bench.console import notice
from bench.models.identity import Model
from bench.outputs import OutputFolder
from bench.probes.registry import Method
from bench.results.details import Point
from bench.results.figures import Curve, Figure, draw_groups
from bench.results.names import in_prose, whole_model_in_prose
from bench.tables.printing import latex
from bench.tasks.coders import describe_agreement, describe_model_agreement

PANELS = 24
GROUP_LINES = 50


def _what_was_classified(summary: Summary, variable: str | None) -> str:
    blank = summary["rows"] - summary["labelled_rows"]
    without = f", leaving out {blank:,} that were empty or held only a placeholder" if blank else ""
    of_variable = f" of “{variable}”" if variable else ""
    texts = summary["labelled_rows"]
    count = len(summary["classes"])
    if summary["several_labels"]:
        return f"We classified {texts:,} texts as having or lacking each of {count} labels{of_variable}{without}."
    return f"We classified {texts:,} texts into {count} classes{of_variable}{without}."


def _what_was_coded(summary: Summary) -> Iterator[str]:
    design = summary["design"]
    if not design["is_random"]:
        yield f"We coded {summary['coded_rows']:,} texts." if summary["coded_rows"] else "No text was coded."
    else:
        texts = design["drawn_rows"]
        documents = design["documents"]
        kind = "simple random sample" if not documents or design["whole_documents"] else "random sample"
        if design["strata"]:
            kind = f"random sample, stratified by {' and '.join(design['strata'])},"
        drawn = f"{texts:,} texts" + (f" from {documents:,} documents" if documents else "")
        if design["whole_documents"]:
            drawn = f"{documents:,} whole documents, with {texts:,} texts"
        yield f"We coded a {kind} of {drawn}."
        if design["teaching_rows"]:
            yield f"Another {design['teaching_rows']:,} coded texts served only to train the classifier."
        if design["skipped_rows"]:
            yield (
                f"Another {design['skipped_rows']:,} drawn texts were not coded, and every share's interval was "
                "widened by as much as they could matter."
            )
    if design["changed_labels"]:
        yield (
            f"We changed {design['changed_labels']:,} labels after a model had doubted them; every figure counts the "
            "labels that we gave first."
        )


def _how_coders_agreed(summary: Summary) -> Iterator[str]:
    of_labels = [of_class["agreement"] for of_class in summary["classes"].values() if of_class.get("agreement")]
    records = [summary["agreement"]] if summary["agreement"] else of_labels
    if summary["agreement"]:
        yield f"{describe_agreement(summary['agreement'])}."
    elif alphas := [record["alpha"]["value"] for record in of_labels if record["alpha"]]:
        yield f"Over the labels, Krippendorff's nominal alpha ranged from {min(alphas):.2f} to {max(alphas):.2f}."
    if records:
        ties = len({line for record in records for line in record["tied_lines"]})
        in_a_tie = f"; the {ties:,} with a tie took the tied classes in turn" if ties else ""
        yield f"A text took the class that most coders gave it{in_a_tie}."


def _how_good_the_labels_are(summary: Summary) -> Iterator[str]:
    if not summary["macro_f1"]:
        yield "The labels were not checked against any coding."
        return
    score = "the labels' mean F1" if summary["several_labels"] else "macro-F1"
    where = "for the whole corpus was estimated at" if is_f1_of_corpus(summary) else "on the coded texts was"
    yield f"{how_held_out(summary).capitalize()}, {score} {where} {f1_in_words(summary)}."
    scores = {name: of_class["f1"]["value"] for name, of_class in summary["classes"].items() if of_class["f1"]}
    if len(scores) > 1:
        worst = min(scores, key=scores.__getitem__)
        best = max(scores, key=scores.__getitem__)
        yield f"F1 ranged from {scores[worst]:.2f} for “{worst}” to {scores[best]:.2f} for “{best}”."
    if summary["agreement"] and summary["agreement"]["model_with_coder"] is not None:
        yield describe_model_agreement(summary["agreement"], "the model")


def _how_shares_were_estimated(summary: Summary) -> Iterator[str]:
    yield (
        "Shares are mean predicted probabilities, corrected by the held-out errors on the sampled texts, each "
        "weighted by the inverse of its chance of being sampled (Egami et al., 2023)."
    )
    clustered = ", with variances clustered by document and Student's t" if summary["design"]["documents"] else ""
    yield f"Their 95% intervals are Wilson's at the effective sample size{clustered}."
    if "groups" in summary:
        yield "Intervals of differences between groups are symmetric, and are not corrected for their number."
    yield what_intervals_are_about(summary)
    alone = summary["rows_for_the_same_precision"]
    yield f"Coding alone would need about {alone:,} random texts for the same precision."


def methods(summary: Summary, model: Model, method: Method, variable: str | None) -> str:
    sources = " and ".join(in_prose(member.id, member.commit) for member in model.members)
    sentences = [_what_was_classified(summary, variable), *_what_was_coded(summary), *_how_coders_agreed(summary)]
    sentences += [f"The other texts are model-labelled, with sociobench {__version__} and {sources}.", method.sentence]
    if summary["layer_weights"] and summary["coded_rows"]:
        sentences.append(whole_model_in_prose(summary["layer_weights"]))
    sentences += _how_good_the_labels_are(summary)
    if not summary["why_no_shares"]:
        sentences += _how_shares_were_estimated(summary)
    return " ".join(sentences)


def figure(summary: Summary, groups: Groups) -> Figure:
    """Draws a panel for each of the largest classes. Of two crossed columns, the second runs along the axis."""

    def point(x: int, of_group: Summary) -> Point:
        return Point(x, 100 * of_group["share"], 100 * of_group["low"], 100 * of_group["high"])

    y_label = "share of the texts (%), with its 95% interval"
    classes = summary["classes"]
    largest = sorted(
        (name for name in classes if classes[name]["share"] is not None), key=lambda name: -classes[name]["share"]
    )
    if "groups" not in summary:
        curve = Curve("", [point(x, classes[name]) for x, name in enumerate(largest[: 2 * PANELS])])
        return draw_groups({"": [curve]}, largest[: 2 * PANELS], y_label, is_ordered=False)
    axis_column = groups.columns[-1]
    keys = dict(zip(groups.names, groups.keys, strict=True))
    places = sorted({key[-1] for key in groups.keys}, key=axis_column.rank)
    # Unordered groups are listed down each panel, so many of them leave room for few panels.
    panel_count = PANELS if axis_column.is_ordered else min(PANELS, 3 * max(1, GROUP_LINES // len(places)))
    series: dict[str, dict[str, list[Point]]] = {name: {} for name in largest[:panel_count]}
    for of_group in summary["groups"]:
        if of_group["class"] in series and of_group["share"] is not None:
            *first, last = keys[of_group["group"]]
            line = f"{groups.columns[0].name}: {first[0]}" if first else ""
            series[of_group["class"]].setdefault(line, []).append(point(places.index(last), of_group))
    panels = {name: [Curve(*curve) for curve in curves.items()] for name, curves in series.items()}
    return draw_groups(panels, places, y_label, is_ordered=axis_column.is_ordered, places_title=axis_column.name)


def write_up(
    folder: OutputFolder, summary: Summary, model: Model, method: Method, variable: str | None, corpus: Corpus
) -> None:
    paragraph = methods(summary, model, method, variable)
    cited = [citations.software(str(date.today().year)), *method.citations]
    files: dict[str, str | bytes] = {"methods.txt": paragraph + "\n", "methods.tex": latex(paragraph) + "\n"}
    for name, table in tables(summary).items():
        files |= {f"{name}.csv": table.as_csv(), f"{name}.tex": table.as_text("latex") + "\n"}
    if not summary["why_no_shares"]:
        drawn = figure(summary, corpus.groups)
        files |= {f"shares.{form}": drawn.as_bytes(form) for form in ("svg", "pdf")}
        cited.append(citations.DSL)
    folder.write(files | {"references.bib": "\n\n".join(cited) + "\n"})
    notice(f"The tables, the figure and the methods paragraph are in {folder.path}.")
