"""A sample's design: whole documents, several labels, ids, skipped rows and a model's advice."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas
import pytest
from sklearn.metrics import f1_score

import bench
from benchmarks.shares import slopes
from tests.helpers import read
from tests.made import WORDS, one, write_csv

SAMPLE = ["sample", "--data", "corpus.csv", "--text-column", "text", "--output", "coded.csv"]
CODED = ["--data", "coded.csv", "--text-column", "text"]
INTO_COPY = ["label", "--model", "baseline:tfidf", "--unlabelled", "corpus.csv", "--output", "out.csv"]
LABEL = [*INTO_COPY, *CODED]
TOPIC = ["--label-column", "topic"]
RUN = ["run", "--model", "baseline:tfidf", *CODED, *TOPIC, "--protocol", "classic"]
TAGS = ("tax", "war", "farm")


def speeches(count, length):
    """Each speech dwells on war to a degree of its own, which the words only hint at."""
    rng = random.Random(0)
    rows = []
    for speech in range(count):
        chance_of_war = rng.betavariate(2, 4)
        for _ in range(length):
            is_war = rng.random() < chance_of_war
            text = " ".join(rng.choices(WORDS[10:45] if is_war else WORDS[:36], k=8))
            rows.append([len(rows), text, f"s{speech}", "ab"[speech % 2], "war" if is_war else "other"])
    return pandas.DataFrame(rows, columns=["id", "text", "speech", "party", "topic"])


def tagged_texts(count):
    rng = random.Random(0)
    rows = []
    for _ in range(count):
        tags = [tag for tag, chance in zip(TAGS, (0.5, 0.3, 0.1), strict=True) if rng.random() < chance]
        hints = [word for tag in tags for word in rng.choices(WORDS[10 * TAGS.index(tag) :][:10], k=3)]
        text = " ".join(hints + rng.choices(WORDS, k=6))
        rows.append([text, "; ".join(tags) or "none", *(int(tag in tags) for tag in TAGS)])
    return pandas.DataFrame(rows, columns=["text", "tags", *TAGS])


SPEECHES = speeches(60, 20)
WAR = (SPEECHES.topic == "war").mean()
TAGGED = tagged_texts(800)


@pytest.fixture(autouse=True)
def corpus():
    SPEECHES.to_csv("corpus.csv", index=False)


def edit(name, change):
    table = pandas.read_csv(name, dtype=str, keep_default_na=False)
    change(table).to_csv(name, index=False)


def holds(figures, truth):
    return figures["low"] <= truth <= figures["high"]


def real_f1():
    copy = pandas.read_csv("out.csv")
    return f1_score(copy.topic, copy.predicted, average="macro")


def test_whole_documents_are_drawn_until_there_are_enough_rows(cli):
    assert "3 whole documents of 60" in cli(*SAMPLE, "--rows", 41, "--group-column", "speech").stdout
    first = pandas.read_csv("coded.csv")
    assert first.speech.value_counts().tolist() == [20] * 3
    assert set(first.sample_chance) == {3 / 60}
    cli(*SAMPLE, "--rows", 20, "--after", "coded.csv", "--output", "more.csv")
    assert set(pandas.read_csv("more.csv").speech).isdisjoint(first.speech)
    assert "5 distinct texts or documents" in cli.refuses(*LABEL, *TOPIC)


def test_intervals_from_a_few_documents_cover_the_truth(cli):
    covered = []
    for seed in range(40):
        cli(*SAMPLE, "--rows", 120, "--group-column", "speech", "--seed", seed)
        covered.append(holds(cli.json(*LABEL, *TOPIC)["classes"]["war"], WAR))
    assert sum(covered) >= 36


def test_few_documents_get_a_true_paragraph_and_no_columns_to_regress(cli):
    cli(*SAMPLE, "--rows", 120, "--group-column", "speech")
    done = cli(*LABEL, *TOPIC, "--write-up", "paper")
    paragraph = Path("paper/methods.txt").read_text(encoding="utf-8")
    for part in ("of “topic”", "6 whole documents, with 120 texts", "one document at a time", "clustered by document"):
        assert part in paragraph
    assert "about this corpus" in done.stdout
    assert "needs at least 30 coded documents" in done.stderr
    assert "corrected_war" not in read()[0]


def test_an_unfinished_document_only_teaches(cli):
    cli(*SAMPLE, "--rows", 140, "--group-column", "speech")
    edit("coded.csv", lambda sheet: sheet.assign(topic=sheet.topic[:130]))
    design = cli.json(*LABEL, *TOPIC)["design"]
    assert (design["documents"], design["drawn_rows"], design["teaching_rows"]) == (6, 120, 10)


def test_a_sheet_of_single_rows_keeps_its_group_column(cli):
    cli(*SAMPLE, "--rows", 200)
    summary = cli.json(*LABEL, *TOPIC, "--group-column", "speech")
    assert summary["design"]["documents"] == pandas.read_csv("coded.csv").speech.nunique()
    assert summary["warnings"] == []
    assert "corrected_war" in read()[0]


def test_the_copy_has_what_other_estimators_need(cli):
    cli(*SAMPLE, "--rows", 200, "--by", "party")
    share = cli.json(*LABEL, *TOPIC)["classes"]["war"]["share"]
    copy = pandas.read_csv("out.csv")
    assert copy.is_sampled.sum() == copy.coded_as.count() == 200
    assert copy.chance_sampled.tolist() == pytest.approx([100 / 600] * 1200, rel=1e-5)
    corrected = copy.p_war + copy.is_sampled * ((copy.coded_as == "war") - copy.p_war) / copy.chance_sampled
    assert copy.corrected_war.tolist() == pytest.approx(corrected.tolist(), abs=1e-4)
    assert copy.corrected_war.mean() == pytest.approx(share, abs=1e-4)


def test_a_regression_on_the_corrected_column_covers_the_truth(cli):
    predictors = np.column_stack([np.ones(1200), SPEECHES.party == "a"])
    truth, _ = slopes(predictors, (SPEECHES[["topic"]] == "war").to_numpy(), predictors[:, 0])
    covered = []
    for seed in range(20):
        cli(*SAMPLE, "--rows", 150, "--seed", seed)
        cli(*LABEL, *TOPIC)
        slope, reach = slopes(predictors, pandas.read_csv("out.csv")[["corrected_war"]].to_numpy(), predictors[:, 0])
        covered.append(abs(slope - truth).item() <= reach.item())
    assert sum(covered) >= 17


@pytest.mark.parametrize("is_a_sheet", [True, False])
def test_rows_left_blank_by_class_widen_the_intervals_or_withhold_the_shares(cli, is_a_sheet):
    def blanked(count):
        cli(*SAMPLE, "--rows", 400, "--output", "sheet.csv")
        sheet = pandas.read_csv("sheet.csv")
        sheet.loc[sheet.index[sheet.topic == "war"][:count], "topic"] = ""
        sheet[sheet.columns if is_a_sheet else SPEECHES.columns].to_csv("coded.csv", index=False)
        return cli.json(*LABEL, *TOPIC, *([] if is_a_sheet else ["--random-sample"]))

    whole = blanked(0)["classes"]["war"]
    widened = blanked(19)["classes"]["war"]
    assert widened["share"] < whole["share"]
    assert widened["low"] < whole["low"] < whole["high"] < widened["high"]
    assert "corrected_war" not in read()[0]
    withheld = blanked(60)
    assert withheld["classes"]["war"]["share"] is None
    assert "60 drawn rows were skipped or left blank" in withheld["why_no_shares"]


def test_an_id_finds_a_row_whose_text_was_altered(cli):
    SPEECHES.sample(200, random_state=0).to_csv("coded.csv", index=False)
    by_text = cli.json(*LABEL, *TOPIC, "--random-sample")["classes"]["war"]
    edit("coded.csv", lambda rows: rows.assign(text=[*(rows.text[:5] + " w1"), *rows.text[5:]]))
    by_id = cli.json(*LABEL, *TOPIC, "--random-sample", "--id-column", "id")["classes"]["war"]
    assert by_id["share"] == pytest.approx(by_text["share"], abs=0.01)
    assert pandas.read_csv("out.csv").is_sampled.sum() == 200
    edit("coded.csv", lambda rows: rows.assign(id=range(200)))
    assert "must mean the same in both files" in cli.refuses(*LABEL, *TOPIC, "--random-sample", "--id-column", "id")


def test_rows_that_left_the_corpus_when_they_were_drawn_still_give_shares(cli):
    SPEECHES.sample(300, random_state=0).to_csv("coded.csv", index=False)
    rest = SPEECHES.drop(SPEECHES.sample(300, random_state=0).index)
    rest.to_csv("corpus.csv", index=False)
    assert holds(cli.json(*LABEL, *TOPIC, "--random-sample")["classes"]["war"], (rest.topic == "war").mean())


def test_a_card_takes_the_place_of_the_options(cli):
    SPEECHES.sample(200, random_state=0).to_csv("coded.csv", index=False)
    options = [*TOPIC, "--group-column", "speech", "--random-sample", "--id-column", "id"]
    expected = cli.json(*LABEL, *options)
    cli("tasks", "new", *CODED, *options)
    assert cli.json(*INTO_COPY, "--task", "coded.yaml") == expected
    assert bench.label("baseline:tfidf", unlabelled="corpus.csv", task="coded.yaml").summary == expected
    assert "takes no --data" in cli.refuses(*LABEL, *TOPIC, "--task", "coded.yaml")
    assert "No such option" in cli.refuses(*LABEL, *TOPIC, "--test-data", "coded.csv")


def scored_f1(cli):
    records = [its for its in cli.json(*RUN) if its["model"] == "baseline:tfidf" and its["metric"] == "macro_f1"]
    return max(records, key=lambda its: its["train_size"])["mean"]


def test_rows_that_the_model_chose_count_in_no_score(cli):
    cli(*SAMPLE, "--rows", 200)
    for _ in range(4):
        expected = cli.json(*LABEL, *TOPIC, "--code-next", "next.csv", "--code-next-rows", 60)["macro_f1"]
        chosen = pandas.read_csv("next.csv")[SPEECHES.columns]
        pandas.concat([pandas.read_csv("coded.csv"), chosen]).to_csv("coded.csv", index=False)
    assert holds(expected, real_f1())
    assert scored_f1(cli) == pytest.approx(real_f1(), abs=0.06)


def test_a_run_weighs_a_stratified_sheet_as_the_corpus_is(cli):
    """A small stratum of noise fills half of the sheet."""
    is_noise = SPEECHES.index < 150
    shuffled = SPEECHES.topic.sample(frac=1, random_state=0).to_numpy()
    clear = np.where(SPEECHES.topic == "war", SPEECHES.text + " w50 w51 w52", SPEECHES.text)
    SPEECHES.assign(
        party=is_noise,
        topic=np.where(is_noise, shuffled, SPEECHES.topic),
        text=np.where(is_noise, SPEECHES.text, clear),
    ).to_csv("corpus.csv", index=False)
    cli(*SAMPLE, "--rows", 280, "--by", "party")
    cli(*LABEL, *TOPIC)
    assert scored_f1(cli) == pytest.approx(real_f1(), abs=0.05)


def test_labels_changed_on_the_models_advice_do_not_flatter_it_on_any_machine(cli, monkeypatch):
    edit("corpus.csv", lambda rows: rows.assign(topic=rows.topic.where(rows.index % 4 > 0, "war")))
    cli(*SAMPLE, "--rows", 300)
    before = cli.json(*LABEL, *TOPIC)
    cli(*RUN)
    cli("report", "--data", "coded.csv", "--doubts", 40)
    doubts = pandas.read_csv("report/doubted-labels.csv")
    sheet = pandas.read_csv("coded.csv")
    sheet.loc[doubts.line - 2, "topic"] = sheet.topic[doubts.line - 2].map({"war": "other", "other": "war"})
    sheet.to_csv("coded.csv", index=False)
    assert not any(text in Path("coded.advice.jsonl").read_text() for text in sheet.text)

    monkeypatch.setenv("BENCH_CACHE_DIR", "a colleague's cache")
    shutil.rmtree("results")
    Path("out.csv").unlink()
    after = cli.json(*LABEL, *TOPIC)
    assert after["design"]["changed_labels"] == 40
    assert after["macro_f1"]["value"] == pytest.approx(real_f1(), abs=0.05)
    assert after["classes"]["war"]["share"] == pytest.approx(before["classes"]["war"]["share"], abs=0.02)
    assert scored_f1(cli) == pytest.approx(real_f1(), abs=0.05)
    Path("coded.advice.jsonl").write_text("{")
    assert "coded.advice.jsonl is damaged" in cli.refuses(*LABEL, *TOPIC)


def test_kept_labels_mean_the_same_to_run_and_label(cli):
    topics = np.where(SPEECHES.topic == "war", "war", np.where(SPEECHES.index % 2, "tax", "farm"))
    SPEECHES.assign(topic=topics).to_csv("corpus.csv", index=False)
    cli(*SAMPLE, "--rows", 300)
    kept = ["--keep-labels", "war,tax"]
    expected = cli.json(*LABEL, *TOPIC, *kept)["macro_f1"]
    records = [its for its in cli.json(*RUN, *kept) if its["metric"] == "macro_f1" and "tfidf" in its["model"]]
    assert holds(expected, max(records, key=lambda its: its["train_size"])["mean"])


def test_a_sheet_is_laid_out_for_coding(cli):
    cli(*SAMPLE, "--rows", 30, "--output", "sheet.xlsx")
    sheet = openpyxl.load_workbook("sheet.xlsx").active
    header = [cell.value for cell in sheet[1]]
    assert (header[-1], sheet.freeze_panes) == ("your_label", "A2")
    assert sheet["B2"].alignment.wrap_text
    assert sheet.column_dimensions["B"].width > 2 * sheet.column_dimensions["A"].width
    assert sheet.cell(2, header.index("sample_order") + 1).value == 1


def test_a_sheet_in_another_encoding_can_be_continued_and_labelled(cli):
    SPEECHES.assign(party="Linké").to_csv("corpus.csv", index=False)
    cli(*SAMPLE, "--rows", 100)
    write_csv(Path("coded.csv"), [[cell.lstrip("\ufeff") for cell in row] for row in read("coded.csv")], "cp1252")
    more = [*SAMPLE, "--rows", 10, "--after", "coded.csv", "--output", "more.csv"]
    assert "--after-encoding" in cli.refuses(*more)
    cli(*more, "--after-encoding", "cp1252")
    columns = {"text_column": "text", "label_column": "topic"}
    assert (
        bench.label("baseline:tfidf", "coded.csv", "corpus.csv", encoding="cp1252", **columns).summary["rows"] == 1200
    )


def test_strata_with_awkward_names_are_read_back(cli):
    party = SPEECHES.party.map({"a": "-2 left", "b": "None"})
    SPEECHES.assign(**{"the\nparty": party}).to_csv("corpus.csv", index=False)
    cli(*SAMPLE, "--rows", 100, "--by", "the\nparty")
    assert cli.json(*LABEL, *TOPIC)["why_no_shares"] is None


def test_guesses_added_to_the_corpus_after_sampling_are_found_by_run_too(cli):
    cli(*SAMPLE, "--rows", 100)
    edit("corpus.csv", lambda rows: rows.assign(guess=rows.topic.where(rows.index % 9 > 0, "war")))
    expected = cli.json(*LABEL, *TOPIC, "--model", "column:guess")["macro_f1"]
    records = cli.json("run", "--model", "column:guess", *RUN[3:])
    scores = [its["mean"] for its in records if its["model"] == "column:guess" and its["metric"] == "macro_f1"]
    assert holds(expected, scores[-1])


def votes(rows):
    return pandas.concat([rows.assign(coder=coder) for coder in ("ann", "bo")])


def test_a_coder_counts_once_for_a_text(cli):
    rows = votes(SPEECHES.sample(200, random_state=0))
    options = [*LABEL, *TOPIC, "--coder-column", "coder", "--random-sample"]
    rows.to_csv("coded.csv", index=False)
    expected = cli.json(*options)
    pandas.concat([rows, rows[rows.topic == "war"]]).to_csv("coded.csv", index=False)
    repeated = cli.json(*options)
    assert repeated["classes"] == expected["classes"]
    assert repeated["agreement"]["texts"] == 200


def test_votes_without_a_text_are_not_paired_by_their_order(cli):
    rows = SPEECHES[:200].assign(text=SPEECHES.text[:150])
    pandas.concat([rows.assign(coder="ann"), rows[::-1].assign(coder="bo")]).to_csv("coded.csv", index=False)
    assert cli.json(*LABEL, *TOPIC, "--coder-column", "coder")["agreement"]["alpha"]["value"] == 1


def test_a_scale_gets_an_ordinal_alpha_too(cli):
    grades = SPEECHES.index[:200] % 5 + 1
    near = np.where(SPEECHES.index[:200] % 2, grades, np.minimum(grades + 1, 5))
    SPEECHES[:200].assign(ann=grades, bo=near).to_csv("coded.csv", index=False)
    agreed = cli.json(*LABEL, "--vote-columns", "ann,bo", "--write-up", "paper")["agreement"]
    assert agreed["alpha"]["value"] < 0.55 < 0.85 < agreed["ordinal_alpha"]["value"]
    assert "for nominal classes" in Path("paper/methods.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize("options", [["--vote-columns", "topic,Topic"], [*TOPIC, "--coder-column", "topic"]])
def test_a_column_cannot_agree_with_itself(cli, options):
    SPEECHES[:200].to_csv("coded.csv", index=False)
    assert "must all be different" in cli.refuses(*LABEL, *options)


IN_A_CELL = ["--label-column", "tags", "--label-separator", ";"]
IN_COLUMNS = [word for tag in TAGS for word in ("--label-column", tag)]


@pytest.fixture
def tagged(cli):
    TAGGED.to_csv("corpus.csv", index=False)
    cli(*SAMPLE, "--rows", 200)


def test_several_labels_in_a_cell_or_in_columns_give_one_result(cli, tagged):
    in_columns = cli.json(*LABEL, *IN_COLUMNS)
    summary = cli.json(*LABEL, *IN_A_CELL, "--write-up", "paper")
    assert summary["classes"] == in_columns["classes"]
    copy = pandas.read_csv("out.csv")
    for tag in TAGS:
        figures = summary["classes"][tag]
        assert copy[f"corrected_{tag}"].mean() == pytest.approx(figures["share"], abs=2e-3)
        assert figures["f1"]["value"] == pytest.approx(f1_score(copy[tag], copy.predicted.str.contains(tag)), abs=0.12)
    assert "having or lacking each of 3 labels" in Path("paper/methods.txt").read_text(encoding="utf-8")
    assert len(read("paper/shares.csv")) == 1 + len(TAGS)


def test_shares_of_several_labels_cover_the_truth(cli, tagged):
    covered = []
    for seed in range(15):
        cli(*SAMPLE, "--rows", 150, "--seed", seed)
        classes = cli.json(*LABEL, *IN_A_CELL)["classes"]
        covered += [holds(classes[tag], TAGGED[tag].mean()) for tag in TAGS]
    assert sum(covered) >= 40


def test_a_blank_cell_is_not_coded_and_none_is_no_label(cli, tagged):
    edit("coded.csv", lambda sheet: sheet.assign(tags=sheet.tags.replace("none", "")))
    assert "as `none` where nothing applies" in cli.json(*LABEL, *IN_A_CELL)["why_no_shares"]
    edit("coded.csv", lambda sheet: sheet.assign(tags=sheet.tags.replace("", "none; war")))
    assert "'none' beside other labels" in cli.refuses(*LABEL, *IN_A_CELL)


def test_several_labels_are_never_taken_for_one(cli, tagged):
    assert "--label-separator" in cli.refuses(*LABEL, "--label-column", "tags")
    assert "--label-separator" in cli.refuses(*LABEL, "--label-column", "tags", "--keep-labels", "tax,war")
    cli("tasks", "new", *CODED, *IN_COLUMNS)
    assert "only `bench label` takes several" in cli.refuses("run", "--model", "baseline:tfidf", "--task", "coded.yaml")


def test_each_of_several_labels_has_its_own_agreement(cli, tagged):
    edit("coded.csv", lambda sheet: sheet.assign(bo=sheet.tags.replace("tax; war", "tax")))
    classes = cli.json(*LABEL, "--vote-columns", "tags,bo", "--label-separator", ";")["classes"]
    assert classes["war"]["agreement"]["alpha"]["value"] < 0.8
    assert classes["tax"]["agreement"]["alpha"]["value"] == 1


def test_the_corpus_is_encoded_once_for_all_labels(cli, tagged, tiny, monkeypatch):
    from bench.models.frozen import FrozenModel

    encode = FrozenModel.encode
    encoded = []
    monkeypatch.setattr(
        FrozenModel, "encode", lambda model, texts, *rest: encoded.extend(texts) or encode(model, texts, *rest)
    )
    cli(*LABEL, *IN_A_CELL, "--model", tiny)
    assert len(encoded) == 800 + 200


def test_many_groups_give_few_contrasts_and_a_valid_figure(cli):
    from xml.etree import ElementTree

    SPEECHES.assign(speech=SPEECHES.speech + "\x0b").to_csv("corpus.csv", index=False)
    cli(*SAMPLE, "--rows", 600)
    summary = json.loads(cli(*LABEL, *TOPIC, "--by", "speech", "--write-up", "paper", "--json").stdout)
    assert len(summary["contrasts"]) <= 2 * 60
    assert one(summary["groups"], group="s7", **{"class": "war"})["rows"] == 20
    assert ElementTree.parse("paper/shares.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize("ending", ["sav", "dta"])
def test_an_infinite_number_and_a_nul_reach_a_statistics_file(cli, ending):
    import pyreadstat

    SPEECHES.assign(ratio=[np.inf] + [1.5] * 1199, note="before\x00after").to_parquet("corpus.parquet")
    SPEECHES[:100].to_csv("coded.csv", index=False)
    command = ["corpus.parquet" if word == "corpus.csv" else word for word in LABEL]
    cli(*command, *TOPIC, "--output", f"out.{ending}")
    copy, _ = getattr(pyreadstat, f"read_{ending}")(f"out.{ending}")
    assert copy.note[0].endswith("after")
    assert len(copy) == 1200
