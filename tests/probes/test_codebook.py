"""A codebook, entailment, a column of guesses, and several sources at once."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import bench
from bench.models.entailment import EntailmentModel, WithStatement
from bench.models.identity import ModelOptions
from bench.models.resolve import resolve_source, split_name
from bench.results.store import load_all
from tests import made
from tests.helpers import CLASSES, CODEBOOK, counting, hard_rows, noise, read
from tests.made import WORDS, one, write_csv

DATA = ["--data", "survey.csv", "--text-column", "text", "--label-column", "label"]
QUICK = ["--seeds", "0", "--train-sizes", "0,20"]


@pytest.fixture(autouse=True)
def files():
    write_csv(Path("survey.csv"), hard_rows(400))
    write_csv(Path("test.csv"), hard_rows(600, 1))
    write_csv(
        Path("codebook.csv"), [["Label", "Description"], *([name.title(), text] for name, text in CODEBOOK.items())]
    )


def curve(model, sizes, **options):
    columns = {"data": "survey.csv", "test_data": "test.csv", "text_column": "text", "label_column": "label"}
    results = bench.run(
        {"it": model},
        **columns,
        protocols="classic",
        train_sizes=sizes,
        output=f"r{len(list(Path().iterdir()))}",
        **options,
    )
    return {
        each["train_size"]: each["mean"] for each in results if (each["model"], each["metric"]) == ("it", "macro_f1")
    }


def test_a_codebook_saves_labels_a_few_do_no_harm_and_a_wrong_one_is_overruled():
    plain, described = curve(counting, [20, 80, 200]), curve(counting, [0, 5, 20], codebook=CODEBOOK)
    assert described[20] > plain[80]
    assert min(described[5], described[20]) > max(0.9, described[0] - 0.015)
    dealt_wrongly = dict(zip(CLASSES, [*CODEBOOK.values()][::-1], strict=True))
    assert curve(counting, [200], codebook=dealt_wrongly)[200] > plain[200] - 0.02


def test_a_column_of_guesses_is_scored_and_corrected_and_a_useless_source_costs_little():
    np.savez(
        "counts.npz",
        texts=(texts := [row[0] for row in hard_rows(400)[1:] + hard_rows(600, 1)[1:]]),
        vectors=counting(texts),
    )
    np.savez("noise.npz", texts=texts, vectors=noise(texts))
    guesses, plain = curve("column:guess", [0]), curve("counts.npz", [200])
    assert guesses[0] == pytest.approx(0.7, abs=0.04)
    assert curve("column:guess+counts.npz", [200])[200] > max(guesses[0], plain[200]) + 0.02
    assert curve("counts.npz+noise.npz", [200])[200] > plain[200] - 0.02


def test_a_result_holds_the_codebooks_hash_and_not_its_text_and_the_report_says_its_worth(cli, tiny):
    run = ("run", "--model", "baseline:tfidf", *DATA, "--codebook", "codebook.csv", "--seeds", "0,1")
    assert one(cli.json(*run), model="baseline:tfidf", metric="macro_f1", train_size=0)["probe"] == "codebook"
    assert not any(CODEBOOK["left"] in stored.path.read_text() for stored in load_all(Path("results")))
    assert "Without the codebook, that takes" in cli("report").stdout
    write_csv(Path("codebook.csv"), [["label", "description"], *{**CODEBOOK, "left": "w1"}.items()])
    assert "Saved" in cli(*run).stderr


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["left", "w1"], ["LEFT", "w2"]], "a second time"),
        ([], "describes no class"),
        ([["left", "w1"], ["rigth", "w11"]], "spell them alike"),
        ([["up", "w1"], ["down", "w11"]], "none of the coded classes"),
    ],
)
def test_a_bad_codebook_is_refused_before_any_model_loads(cli, tiny, rows, message):
    write_csv(Path("codebook.csv"), [["label", "description"], *rows])
    refusal = cli.refuses("run", "--model", tiny, *DATA, "--codebook", "codebook.csv")
    assert message in refusal
    assert "Loading" not in refusal


def test_a_guess_that_is_no_class_the_labels_themselves_and_pairs_are_refused(cli):
    write_csv(Path("survey.csv"), [*hard_rows(40), ["w1", "left", "maybe"]])
    assert "line 42: the guess 'maybe'" in cli.refuses("run", "--model", "column:guess", *DATA)
    assert "the labels themselves" in cli.refuses("run", "--model", "column:Label", *DATA)
    pairs = ("run", "--model", "baseline:tfidf", *DATA, "--text-column", "guess", "--codebook", "codebook.csv")
    assert "about pairs" in cli.refuses(*pairs)


def test_a_report_shows_the_run_with_each_codebook(cli):
    write_csv(
        Path("longer.csv"), [["label", "description"], *([name, f"{text} w0"] for name, text in CODEBOOK.items())]
    )
    for codebook in ("codebook.csv", "longer.csv"):
        cli("run", "--model", "baseline:tfidf", *DATA, *QUICK, "--codebook", codebook)
    cli("report")
    assert Path("report/models.csv").read_text().count("baseline:tfidf (codebook ") == 2


def test_a_folder_with_a_plus_in_its_name_is_one_model(cli, tiny):
    made.model_folder(Path("a+b"))
    records = cli.json(
        "run", "--model", "a+b", "--model", "a+b+baseline:tfidf", *DATA, "--seeds", "0", "--train-sizes", "20"
    )
    assert {"a+b", "a+b+baseline:tfidf"} <= {record["model"] for record in records}


@pytest.mark.parametrize("sources", ["lr=0.1/final", "lr=0.1/final+baseline:tfidf", "baseline:tfidf+lr=0.1/final"])
def test_an_equals_sign_in_a_folders_name_names_no_run(sources):
    Path("lr=0.1/final").mkdir(parents=True)
    assert split_name(sources) == (None, sources)
    assert split_name(f"mine={sources}") == ("mine", sources)


def nli_folder(names=("contradiction", "entailment", "neutral"), kind="bert"):
    labels = {"id2label": dict(enumerate(names)), "label2id": {name: at for at, name in enumerate(names)}}
    return made.model_folder(
        Path("nli"), kind, auto="AutoModelForSequenceClassification", initializer_range=0.3, **labels
    )


@pytest.mark.parametrize("kind", ["bert", "roberta", "deberta-v2", "distilbert"])
def test_entailment_is_the_models_own_log_odds_and_only_the_text_is_cut(kind):
    folder, statement, texts = nli_folder(kind=kind), "w1 w2 w3", ["w4 w5", " ".join(WORDS)]
    nli = EntailmentModel(resolve_source("entails:nli", ModelOptions()), torch.device("cpu"), None)
    found = np.zeros(2)
    for batch in WithStatement(nli, statement).encode(texts, None, 30):
        found[batch.positions] = batch.vectors[0][:, -1]
    whole = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    for text, log_odds in zip(texts, found, strict=True):
        ids = made.tokenizer()(text, statement, truncation="only_first", max_length=30, return_tensors="pt")[
            "input_ids"
        ]
        p = whole(input_ids=ids).logits.softmax(1)[0, 1].item()
        assert log_odds == pytest.approx(np.log(p / (1 - p)), abs=2e-3)


def test_entailment_is_planned_cached_and_joined(cli, tiny):
    nli_folder()
    run = ("run", *DATA, *QUICK, "--codebook", "codebook.csv")
    assert "once for each of 4 descriptions" in cli(*run, "--model", "entails:nli").stderr
    joined = cli(*run, "--model", f"entails:nli+{tiny}", "--json")
    assert "Loading entails" not in joined.stderr
    assert "entails:nli+tiny-bert" in {record["model"] for record in json.loads(joined.stdout)}


def test_entailment_takes_neither_its_checkpoints_name_nor_the_place_of_a_control(cli):
    nli_folder()
    run = ("run", *DATA, *QUICK, "--codebook", "codebook.csv", "--layers", "last")
    cli(*run, "--model", "mine=entails:nli")
    assert "The name 'mine' stands for entails:nli" in cli.refuses(*run, "--model", "mine=nli")
    assert "cannot be a --control" in cli.refuses("run", *DATA, "--model", "baseline:tfidf", "--control", "entails:nli")


def test_other_vectors_for_the_descriptions_give_a_new_score(cli):
    cli("data", "texts", *DATA, "--codebook", "codebook.csv", "--output", "texts.jsonl")
    texts = [json.loads(line)["text"] for line in Path("texts.jsonl").read_text("utf-8").splitlines()]
    descriptions = [index for index, text in enumerate(texts) if text.split(":")[0] in CLASSES]
    right = counting(texts) + 0.1 * noise(texts)
    swapped = right.copy()
    swapped[descriptions] = right[descriptions[::-1]]
    scores = []
    for vectors in (swapped, right):
        np.savez("vectors.npz", texts=texts, vectors=vectors)
        records = cli.json("run", *DATA, *QUICK, "--codebook", "codebook.csv", "--model", "vectors.npz")
        scores.append(one(records, model="vectors", metric="macro_f1", train_size=0)["mean"])
    assert scores[1] > scores[0] + 0.2
    cli("run", *DATA, "--seeds", "0", "--train-sizes", "20", "--model", "vectors.npz", "--output", "both")
    cli("run", *DATA, *QUICK, "--codebook", "codebook.csv", "--model", "vectors.npz", "--output", "both")
    cli("compare", "vectors", "vectors", "--probe", "codebook", "--probe", "linear", "--results", "both")


def test_a_model_that_does_not_name_its_outputs_is_refused_for_entailment(cli):
    nli_folder(["LABEL_0", "LABEL_1"])
    assert "entail" in cli.refuses("run", "--model", "entails:nli", *DATA, "--codebook", "codebook.csv")


LABEL = [
    "label",
    "--model",
    "baseline:tfidf",
    "--codebook",
    "codebook.csv",
    "--unlabelled",
    "test.csv",
    "--output",
    "out.csv",
]


def test_a_codebook_alone_gives_labels_and_no_shares_or_f1(cli):
    found = cli.json(*LABEL, "--text-column", "text")
    assert (found["macro_f1"], found["classes"]["left"]["share"]) == (None, None)
    assert np.mean([row[1] == row[3] for row in read()[1:]]) > 0.6


def test_a_class_that_is_described_and_not_yet_coded_is_predicted(cli):
    write_csv(Path("survey.csv"), [row for row in hard_rows(12) if row[1] != "green"])
    cli(*LABEL, *DATA)
    assert np.mean([row[3] == "green" for row in read()[1:] if row[1] == "green"]) > 0.3


def test_labelling_reads_each_rows_own_guess(cli):
    cli("label", "--model", "column:guess", *DATA, "--unlabelled", "test.csv", "--output", "out.csv")
    assert all(row[2].lower() == row[3] for row in read()[1:])


def test_a_file_of_vectors_can_hold_the_descriptions_too(cli):
    cli("data", "texts", *DATA, "--codebook", "codebook.csv", "--output", "texts.jsonl")
    texts = [json.loads(line)["text"] for line in Path("texts.jsonl").read_text().splitlines()]
    np.savez("counts.npz", texts=texts, vectors=counting(texts))
    records = cli.json("run", "--model", "counts.npz", *DATA, *QUICK, "--codebook", "codebook.csv")
    assert one(records, model="counts", metric="macro_f1", train_size=0)["mean"] > 0.7


def labelled_from_the_codebook(cli, model, rows):
    write_csv(Path("corpus.csv"), [["text"], *([row[0]] for row in rows)])
    options = ["--codebook", "codebook.csv", "--text-column", "text", "--unlabelled", "corpus.csv"]
    cli("label", "--model", model, *options, "--precision", "fp32", "--output", "out.csv")
    return [row[1] for row in read()[1:]]


@pytest.mark.parametrize("model", ["baseline:tfidf", "tiny", "entails:nli", "entails:nli+tiny"])
def test_without_labels_a_texts_class_does_not_depend_on_the_rest_of_the_corpus(cli, model):
    nli_folder()
    made.model_folder(Path("tiny"))
    rows = hard_rows(120)[1:]
    mixed = labelled_from_the_codebook(cli, model, rows)
    assert len(set(mixed)) > 1
    assert labelled_from_the_codebook(cli, model, rows[::4]) == mixed[::4]
    assert labelled_from_the_codebook(cli, model, rows[:1]) == mixed[:1]


def test_a_real_model_finds_a_class_whether_it_is_rare_or_common(cli, hub):
    things = {
        "health": ["hospital beds", "vaccines", "family doctors"],
        "other": ["new tanks", "wheat harvests", "bus fares"],
    }
    description = "Health care, hospitals, doctors and disease"
    write_csv(Path("codebook.csv"), [["label", "description"], ["health", description], ["other", ""]])
    recalls = []
    for health, other in ((1, 19), (19, 1)):
        rows = [
            [f"The council will debate {thing} next week.", name]
            for name, times in (("health", health), ("other", other))
            for thing in things[name] * times
        ]
        predicted = np.array(labelled_from_the_codebook(cli, "sentence-transformers/all-MiniLM-L6-v2", rows))
        truth = np.array([name for _, name in rows])
        recalls.append([np.mean(predicted[truth == name] == name) for name in things])
    assert recalls[0] == pytest.approx(recalls[1]) and min(recalls[0]) > 0.6


@pytest.mark.parametrize("last_word", ["w3", "<s>"])
def test_an_entailment_model_without_a_pad_token_gives_each_pairs_own_log_odds(last_word):
    folder = nli_folder(kind="llama")
    statement, texts = f"w1 {last_word}", ["w4 w5", "w6 w7 w8 w9 w10"]
    nli = EntailmentModel(resolve_source("entails:nli", ModelOptions()), torch.device("cpu"), None)
    (batch,) = WithStatement(nli, statement).encode(texts, None, 30)
    whole = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    for position, log_odds in zip(batch.positions, batch.vectors[0][:, -1], strict=True):
        ids = made.tokenizer(bare=True)(texts[position], statement, return_tensors="pt")["input_ids"]
        assert log_odds == pytest.approx(whole(input_ids=ids).logits.softmax(1)[0, 1].logit().item(), abs=2e-3)
