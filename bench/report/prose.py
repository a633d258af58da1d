"""What a report says in words."""

from collections.abc import Sequence

from bench.analysis.classes import class_scores, untested_classes
from bench.analysis.forecast import Forecast
from bench.analysis.signal import NO_SIGN, why_no_verdict
from bench.models.identity import MAJORITY, TFIDF
from bench.protocols.folds import FOLDS
from bench.report.runs import Run, Runs
from bench.results import citations

WORTH_IT = 0.02
WORD_COUNTS = "word counts (TF-IDF)"


def _called(run: Run) -> str:
    return WORD_COUNTS if run.result.model.id == TFIDF else run.name


def _range(low: float, high: float) -> str:
    return f"{low:z.3f} to {high:z.3f}".replace("-", "−")


def _groups(run: Run) -> str | None:
    """Without a column of groups, they are sets of near-duplicates."""
    task = run.result.task
    if not task.groups_fingerprint:
        return None
    return "sets of near-duplicate texts" if task.read_from and not task.read_from.group else "groups"


def how_scored(run: Run) -> str:
    rows, whole = len(run.stored.evidence["labels"]), f", with {_groups(run)} kept whole" if _groups(run) else ""
    if run.result.settings.cross_validation:
        return f"{FOLDS}-fold cross-validation on {rows:,} coded texts{whole}"
    return f"a test on {rows:,} held-out texts, after training on {run.sizes[-1]:,}"


def _against(first: Run, second: Run, role: str = "") -> str:
    gap = first.score - second.score
    if withheld := why_no_verdict(first.result, second.result):
        return f"There is no verdict against {role}{_called(second)}, since {withheld}."
    verdict = "really beats" if gap.interval[0] > 0 else "is not shown to beat"
    return (
        f"It {verdict} {role}{_called(second)}: it is ahead by {gap.value:.3f} (95% interval {_range(*gap.interval)})."
    )


def answer(runs: Runs) -> list[str]:
    """The first sentence is the headline."""
    best, *rest = runs.ranked
    if not any(run.has_signal for run in runs.ranked):
        return [
            f"There is {NO_SIGN}.",
            f"The highest macro-F1 is {best.score.value:.3f}, by {how_scored(best)}, and guessing can reach that. "
            "Check the coding, merge classes that are hard to tell apart, or code more rows.",
        ]
    rivals = [run for run in rest if run.result.model.id != MAJORITY]
    is_words, interval = best.result.model.id == TFIDF, _range(*best.score.interval)
    subject = "Word counts (TF-IDF)" if is_words else best.name
    verb = ("score" if is_words else "scores") + (" highest, with" if rivals else "")
    lines = [f"{subject} {verb} a macro-F1 of {best.score.value:.3f} (95% interval {interval})."]
    lines.append(f"That is by {how_scored(best)}. Macro-F1 is the mean of the classes' F1, and 1 is perfect.")
    words = next((run for run in rivals if run.result.model.id == TFIDF), None)
    if rivals and rivals[0] is not words:
        sentence = _against(best, rivals[0], "the next best, ")
        lines.append(sentence.replace("It ", "That baseline ", 1) if is_words else sentence)
    if words:
        lines.append(_against(best, words))
    elif not is_words:
        lines.append(f"Word counts were not run; add --model {TFIDF} to see whether a model is needed at all.")
    f1, classes = class_scores(best.stored)["F1"], best.result.task.classes
    untested = "” or “".join(untested_classes(best.stored))
    if untested and best.result.settings.tested_classes_only:
        tested = "”, “".join(name for name in classes if name not in untested_classes(best.stored))
        lines.append(f"The mean is over “{tested}”, since no test row has the class “{untested}”.")
    elif untested:
        lines.append(f"The score is too low, since no test row has the class “{untested}”, whose F1 counts as 0.")
    elif (never := int((f1 == 0).sum())) > 1:
        lines.append(f"{never} of the {len(classes)} classes are never predicted rightly.")
    else:
        lines.append(f"The hardest class is “{classes[f1.argmin()]}”, with an F1 of {f1.min():.2f}.")
    return lines


def more_coding(run: Run, forecasts: Sequence[Forecast]) -> str:
    twice = forecasts[0]
    if twice.gain.interval[1] < WORTH_IT:
        verdict = "Hardly: the curve has flattened."
    elif twice.gain.interval[0] > 0 and twice.gain.value >= WORTH_IT:
        verdict = "Probably: the curve is still climbing."
    else:
        verdict = "Perhaps a little: the curve climbs slowly or unsteadily."
    return (
        f"{verdict} With twice the labels, expect a macro-F1 of about {twice.score.value:.2f} from {_called(run)}, "
        f"and with four times about {forecasts[1].score.value:.2f}, against {run.score.value:.2f} now."
    )


def _representation(run: Run) -> str:
    model, settings = run.result.model, run.result.settings
    if model.id == TFIDF:
        return "Texts were represented by the TF-IDF weights of their words and word pieces."
    source = f"{model.own_id} ({'commit' if model.origin == 'hub' else 'content hash'} {model.revision})"
    if not run.result.probe:
        return f"We fine-tuned {source}, choosing the learning rate and epoch on validation texts (Ge et al.)."
    if model.origin == "vectors" or settings.pooling == "model":
        return f"Texts were represented by the vectors of {source}."
    pooled = (
        "the mean of its tokens' hidden states"
        if settings.pooling == "mean"
        else f"its {settings.pooling} token's hidden state"
    )
    prefix = f", after the prefix “{settings.prefix}”" if settings.prefix else ""
    texts = run.result.texts
    if texts.in_windows:
        long = f"{texts.in_windows:,} longer texts were averaged over windows of up to {texts.cut_at} tokens"
    else:
        long = f"{texts.cut:,} of {texts.total:,} texts were cut at {texts.cut_at} tokens"
    layer = run.result.top_layer
    return f"Each text was represented by {pooled} at layer {layer} of the frozen model {source}{prefix}; {long}."


def methods(runs: Runs) -> str:
    best, result = runs.ranked[0], runs.ranked[0].result
    task, settings = result.task, result.settings
    inputs = "those weights" if result.model.id == TFIDF else "standardised inputs"
    probes = {
        "linear": f"The classifier was ridge regression on {inputs}, with its penalty chosen by "
        "leave-one-out error (Dempster et al., 2024). ",
        "mlp": "The classifier was a network with two hidden layers of 100 units (Lauscher et al., 2022). ",
    }
    others = [_called(run) for run in runs.ranked[1:]]
    compared = f"It scored highest of {len(runs.ranked)} methods on those texts; the others were {', '.join(others)}. "
    leak = f"The model was {result.leak}, which may flatter it. " if result.leak else ""
    return (
        f"We classified {sum(task.splits.values()):,} distinct coded texts into {len(task.classes)} classes with "
        f"sociobench {result.versions.get('sociobench', '')} (protocol {settings.protocol}, version "
        f"{settings.protocol_version}; data fingerprint {task.fingerprint[:12]}). {_representation(best)} "
        f"{probes.get(str(result.probe), '')}By {how_scored(best)}, macro-F1 was {best.score.value:.3f} (95% interval "
        f"{_range(*best.score.interval)}). {leak}{compared if others else ''}Intervals are from a bootstrap of "
        f"2,000 draws over {_groups(best) or 'texts'} and {len(settings.seeds)} seeds."
    )


def bibtex(run: Run) -> str:
    method = {"linear": [citations.RIDGE], "mlp": []}.get(str(run.result.probe), [])
    return "\n\n".join([citations.software(run.result.created[:4]), *method, citations.SOCIOPROBE, citations.TESS])
