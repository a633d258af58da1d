"""The tables, figure and methods paragraph about one labelling. They hold none of the texts."""

from datetime import date

from bench import __version__, citations
from bench.analysis.figures import Curve, Figure, draw_groups
from bench.console import notice
from bench.data.coders import describe_agreement, describe_model_agreement
from bench.labelling.coded import Coded
from bench.labelling.corpus import Corpus
from bench.labelling.groups import Groups
from bench.labelling.summary import Summary, f1_in_words, how_held_out, tables
from bench.methods.method import Method
from bench.models.identity import Model
from bench.outputs import OutputFolder
from bench.results.escape import latex
from bench.results.names import in_prose, whole_model_in_prose

PANELS = 24


def _sample(found: Summary, coded: Coded, corpus: Corpus) -> str:
    sampled, added = found["coded_rows"] - found["code_next_rows"], found["code_next_rows"]
    if coded.why_no_sample:
        return f"We coded {found['coded_rows']:,} texts." if sampled else "No text was coded."
    how = "a simple random sample"
    if corpus.strata.columns:
        how = f"a random sample, stratified by {' and '.join(column.name for column in corpus.strata.columns)},"
    more = f", and {added:,} more that served only to train the classifier" if added else ""
    return f"We coded {how} of {sampled:,} texts{more}."


def methods(found: Summary, model: Model, method: Method, coded: Coded, corpus: Corpus) -> str:
    blank = found["rows"] - found["labelled_rows"]
    without = f", leaving out {blank:,} that were empty or held only a placeholder" if blank else ""
    sources = " and ".join(
        in_prose(member.id, member.revision if member.origin == "hub" else "") for member in model.members
    )
    sentences = [
        f"We classified {found['labelled_rows']:,} texts into {len(found['classes'])} classes{without}.",
        _sample(found, coded, corpus),
    ]
    if agreed := found["agreement"]:
        sentences.append(f"{describe_agreement(agreed)}; each text took its majority's class.")
    sentences += [f"The other texts are model-labelled, with sociobench {__version__} and {sources}.", method.sentence]
    if found["layer_weights"] and found["coded_rows"]:
        sentences.append(whole_model_in_prose(found["layer_weights"]))
    if found["macro_f1"]:
        sentences.append(f"On the coded texts, {how_held_out(found)}, macro-F1 was {f1_in_words(found)}.")
    else:
        sentences.append("The labels were not checked against any coding.")
    if agreed and agreed["model_with_coder"] is not None:
        sentences.append(describe_model_agreement(agreed, "the model"))
    if not found["why_no_shares"]:
        sentences += [
            "Shares are mean predicted probabilities, corrected by the held-out errors on the sampled texts, each "
            "weighted by the inverse of its chance of being sampled (Egami et al., 2023).",
            "Their 95% intervals are Wilson's at the effective sample size"
            + (
                ", and those of differences between groups are normal intervals, not corrected for their number."
                if "groups" in found
                else "."
            ),
            f"Coding alone would need about {found['rows_for_the_same_precision']:,} random texts "
            "for the same precision.",
        ]
    return " ".join(sentences)


def figure(found: Summary, groups: Groups) -> Figure:
    """A panel for each of the largest classes. Of two crossed columns, the second runs along the axis."""

    def point(x: int, its: Summary) -> tuple[float, float, float, float]:
        return x, 100 * its["share"], 100 * its["low"], 100 * its["high"]

    y_label, classes = "share of the texts (%), with its 95% interval", found["classes"]
    largest = sorted(classes, key=lambda name: -classes[name]["share"])
    if "groups" not in found:
        curve = Curve("", [point(x, classes[name]) for x, name in enumerate(largest[: 2 * PANELS])])
        return draw_groups({"": [curve]}, largest[: 2 * PANELS], y_label, is_ordered=False)
    along, keys = groups.columns[-1], dict(zip(groups.names, groups.keys, strict=True))
    places = sorted({key[-1] for key in groups.keys}, key=along.rank)
    series: dict[str, dict[str, list[tuple[float, float, float, float]]]] = {name: {} for name in largest[:PANELS]}
    for its in found["groups"]:
        if its["class"] in series and its["share"] is not None:
            *first, last = keys[its["group"]]
            series[its["class"]].setdefault("".join(first), []).append(point(places.index(last), its))
    panels = {name: [Curve(*each) for each in curves.items()] for name, curves in series.items()}
    return draw_groups(panels, places, y_label, is_ordered=bool(along.order) or places[0][:1].isdigit())


def write_up(folder: OutputFolder, found: Summary, model: Model, method: Method, coded: Coded, corpus: Corpus) -> None:
    paragraph = methods(found, model, method, coded, corpus)
    cited = [citations.software(str(date.today().year)), *method.citations]
    files: dict[str, str | bytes] = {"methods.txt": paragraph + "\n", "methods.tex": latex(paragraph) + "\n"}
    for name, table in tables(found).items():
        files |= {f"{name}.csv": table.as_csv(), f"{name}.tex": table.as_text("latex") + "\n"}
    if not found["why_no_shares"]:
        drawn = figure(found, corpus.groups)
        files |= {f"shares.{form}": drawn.as_bytes(form) for form in ("svg", "pdf")}
        cited.append(citations.DSL)
    folder.write(files | {"references.bib": "\n\n".join(cited) + "\n"})
    notice(f"The tables, the figure and the methods paragraph are in {folder.path}.")
