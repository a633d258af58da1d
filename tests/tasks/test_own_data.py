"""A user's own labels: what is noted, what is kept apart, and what is not claimed."""

import io
import json
import random
import shlex
import sys
from pathlib import Path

import pytest
import yaml

import bench
from bench.cli.main import main
from bench.results.commands import commands
from bench.results.store import load_all
from bench.tables.printing import render
from bench.tasks.dataset import prepare
from bench.tasks.own_data import OwnData, own_task
from tests.helpers import WORDS_ONLY, data
from tests.made import WORDS, one, survey_rows, write_csv


def coin_flips(count, seed):
    rng = random.Random(seed)
    return [[at, " ".join(rng.choices(WORDS, k=8)), rng.choice("aab"), ""] for at in range(count)]


@pytest.mark.parametrize("code", [".", "#NULL!", "NA", ".a", "-99", "n.a.", "NaN", "999"])
def test_a_missing_code_is_refused_until_the_user_says_what_it_is(cli, code):
    clean = survey_rows(60)
    expected = cli.json("data", "check", *data(clean))["fingerprint"]
    coded = data([*clean, *([0, f"text {at}", code, ""] for at in range(6))])
    message = cli.refuses("data", "check", *coded)
    assert "--missing" in message
    assert "--keep-labels" in message
    assert cli.json("data", "check", *coded, "--missing", f"{code},-1")["fingerprint"] == expected
    assert cli.json("data", "check", *coded, "--keep-labels", "Left, RIGHT")["fingerprint"] == expected
    assert code.lower() in cli.json("data", "check", *coded, "--keep-labels", f"left,right,{code}")["labels"]


@pytest.mark.parametrize("word", ["None", "unknown"])
def test_a_word_that_a_coder_may_mean_stays_a_class(cli, word):
    assert word.lower() in cli.json("data", "check", *data(survey_rows(90, ("left", "right", word))))["labels"]


def test_a_report_and_a_repeat_remember_the_missing_codes(cli):
    cli(*WORDS_ONLY, *data(survey_rows(90, ("left", "right", "-99"))), "--missing", "-99")
    assert "on 60 coded texts" in cli("report", "--data", "rows.csv").stdout
    (words, _) = commands(load_all(Path("results")))
    assert "--missing -99" in words


@pytest.mark.parametrize("option", ["--label-column", "--data"])
def test_an_option_that_chooses_rows_is_not_taken_twice(cli, survey, option):
    assert f"{option} is given 2 times" in cli.refuses("data", "check", *survey, option, "author")


def test_a_mistyped_label_to_keep_is_refused(cli):
    rows = data(survey_rows(90, ("a", "b", "c")))
    assert "no row has the label 'd'" in cli.refuses("data", "check", *rows, "--keep-labels", "a,b,d")


def test_a_missing_code_as_a_group_is_noted(cli):
    rows = [[*row[:3], "NA" if at % 4 == 1 else row[3]] for at, row in enumerate(survey_rows(120))]
    assert (
        "the group 'NA' counts as one group, of 30 rows"
        in cli("data", "check", *data(rows), "--group-column", "author").stderr
    )


@pytest.mark.parametrize("joined", ["left#right", "right, left", "left right", "['left', 'right']"])
def test_cells_with_several_labels_are_refused(cli, joined):
    check = ["data", "check", *data(survey_rows(90, ("left", "right", joined)))]
    assert "30 rows seem to hold several labels" in cli.refuses(*check)
    assert cli.json(*check, "--keep-labels", "left,right")["labels"] == {"left": 30, "right": 30}


def test_a_class_that_is_named_after_two_others_can_be_kept(cli):
    check = ["data", "check", *data(survey_rows(90, ("yes", "no", "yes and no")))]
    assert "--keep-labels" in cli.refuses(*check)
    assert len(cli.json(*check, "--keep-labels", "yes,no,yes and no")["labels"]) == 3


def test_a_class_whose_name_has_a_comma_is_one_label(cli):
    assert "several labels" not in cli("data", "check", *data(survey_rows(90, ("law, crime and family", "x")))).stderr


@pytest.mark.parametrize("variant", range(12))
def test_a_class_of_one_row_is_left_out_whatever_its_hash(cli, variant):
    clean = cli.json("data", "check", *data(survey_rows(60)))["fingerprint"]
    done = cli("data", "check", *data([*survey_rows(60), [0, f"schools {variant}", "education", ""]]), "--json")
    assert json.loads(done.stdout)["fingerprint"] == clean
    assert "'education', with only one row; add examples, or choose the classes with --keep-labels" in done.stderr


def test_a_class_of_two_rows_always_has_one_to_learn_from():
    for variant in range(80):
        rows = [*survey_rows(40), *([0, f"schools {variant} {at}", "education", ""] for at in range(2))]
        dataset = prepare(own_task(OwnData(write_csv(Path("rows.csv"), rows), ["text"], "label")))
        assert "education" in {row.label for row in dataset.splits["train"]}


@pytest.mark.parametrize("probe", ["linear", "mlp"])
def test_near_duplicates_stay_in_one_fold(cli, probe):
    forms = (str, str.upper, lambda text: text.replace(" ", ",  "), lambda text: f"RT @ann: “{text}” https://t.co/x")
    rows = [[at, form(text), label, ""] for at, text, label, _ in coin_flips(60, 0) for form in forms]
    done = cli(*WORDS_ONLY, *data([survey_rows(0)[0], *rows]), "--probe", probe, "--seeds", "0", "--json")
    assert one(json.loads(done.stdout), model="baseline:tfidf", metric="macro_f1", train_size=192)["mean"] < 0.65
    assert "240 rows are near-duplicates of 60 texts" in done.stderr


def test_a_near_duplicate_of_a_test_text_is_not_trained_on(cli):
    rows = survey_rows(80)
    test = write_csv(Path("test.csv"), [rows[0], *([0, row[1].upper(), *row[2:]] for row in rows[1:21])])
    splits = cli.json("data", "check", *data(rows), "--test-data", test)["splits"]
    assert splits["train"] + splits["validation"] == 60


def test_coin_flips_show_no_sign_and_real_labels_do(cli):
    outputs = [
        cli(*WORDS_ONLY, *data([survey_rows(0)[0], *coin_flips(150, seed)], f"{seed}.csv")).stdout for seed in range(20)
    ]
    assert sum("no sign that the texts predict the labels" in output for output in outputs) >= 18
    assert not bench.compare("baseline:tfidf", "baseline:majority", task="0", metric="macro_f1")["significant"]
    assert "no sign" not in cli(*WORDS_ONLY, *data(survey_rows(150))).stdout


def test_word_counts_read_a_language_without_spaces(cli):
    rng, topics = random.Random(0), {"economy": "工资税收物价就业", "health": "医生护士诊所药品"}
    rows = [
        [0, "".join(rng.choices([signs[at : at + 2] for at in (0, 2, 4, 6)] + ["我们", "需要"], k=7)), topic, ""]
        for topic, signs in list(topics.items()) * 60
    ]
    records = cli.json(*WORDS_ONLY, *data([survey_rows(0)[0], *rows]))
    assert one(records, model="baseline:tfidf", metric="macro_f1", train_size=50)["mean"] > 0.9


def test_the_comparison_is_printed_whichever_model_is_named_first(cli, tiny, survey):
    lines = cli(*WORDS_ONLY, "--model", tiny, *survey).stdout.splitlines()
    assert any(line.split()[:2] == ["tiny-bert", "baseline:tfidf"] for line in lines)


def test_data_check_says_when_the_run_will_cross_validate(cli, survey):
    assert "cross-validation over all 150 rows" in cli("data", "check", *survey).stdout
    assert "cross-validation" not in cli("data", "check", "agreement").stdout


def test_numbers_as_labels_lead_to_a_card_with_ranges(cli):
    rows = data([survey_rows(0)[0], *([0, f"text {age}", age, ""] for age in range(18, 80))])
    assert "`ranges:`" in cli.refuses("data", "check", *rows)
    assert "`ranges:`" in cli("tasks", "new", *rows).stdout


@pytest.fixture
def two_label_columns(cli):
    header, *rows = survey_rows(120)
    write_csv(Path("my survey.csv"), [[*header, "mood"], *([*row, "ab"[row[0] % 3 == 0]] for row in rows)])
    for label in ("label", "mood"):
        cli(*WORDS_ONLY, "--data", "my survey.csv", "--text-column", "text", "--label-column", label)
    return "compare", "baseline:tfidf", "baseline:majority", "--metric", "macro_f1"


def test_compare_does_not_choose_between_label_columns(cli, two_label_columns):
    assert "Choose with --label-column" in cli.refuses(*two_label_columns)
    assert cli.json(*two_label_columns, "--label-column", "label")["a"]["score"] > 0.9
    assert cli.json(*two_label_columns, "--label-column", "Mood")["a"]["score"] < 0.7
    assert "label 'mood'" in cli(*two_label_columns, "--label-column", "mood").stdout
    assert "label mood" in cli("export").stdout


def test_the_command_that_repeats_a_run_on_own_data_works(cli, two_label_columns):
    repeats = commands(load_all(Path("results")))
    assert len(repeats) == 4
    for command in repeats:
        assert "Saved" not in cli(*shlex.split(command)[1:]).stderr


def test_output_survives_a_windows_code_page(cli, monkeypatch):
    cli(*WORDS_ONLY, *data(survey_rows(80), "调查.csv"))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(content := io.BytesIO(), "cp1252"))
    main(["compare", "baseline:tfidf", "baseline:majority", "--metric", "macro_f1"], standalone_mode=False)
    assert b"A - B = +" in content.getvalue()


def test_a_suggested_command_is_quoted_for_the_shell(cli):
    printed = cli("tasks", "new", *data(survey_rows(60), "it's; mine.csv")).stdout
    assert shlex.split(printed.split("Score it with:")[1])[-1] == "it's; mine.yaml"


def test_a_latex_row_may_start_with_a_star():
    assert "\n{*}a & 1" in render(["name", "n"], [["b", "0"], ["*a", "1"]], "latex")


def test_a_card_may_extend_a_file_whose_ending_is_in_capitals(cli):
    write_csv(Path("rows.csv"), survey_rows(60))
    Path("base.YAML").write_text("sources: [{file: rows.csv}]\ntext: text\n")
    Path("card.yaml").write_text("extends: base.YAML\nlabel: label\n")
    assert cli.json("data", "check", "card.yaml")["rows"] == 60


def test_clearing_a_shared_cache_folder_deletes_only_what_the_product_wrote(cli, tiny, survey):
    cli("run", "--model", tiny, *survey, "--seeds", "0")
    kinds = ("models", "rows", "finetune", "machine", "words", "features", "downloads", "downloads/datasets")
    mine = {Path("cache", kind, name) for kind in kinds for name in ("mine.txt", "a" * 32 + ".json", "deep/er.npz")}
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{}")
    cli("cache", "clear", "--downloads")
    assert {path for path in Path("cache").rglob("*") if path.is_file()} == mine


def test_a_model_card_is_about_one_model_in_either_of_the_hubs_formats(cli, tiny):
    from huggingface_hub import parse_eval_result_entries

    cli("run", "--model", f"one={tiny}", "--model", f"two={tiny}", "--task", "word-kinds", "--protocol", "classic")
    assert "one of one, two with --model" in cli.refuses("export", "--format", "model-card")
    (index,) = next(yaml.safe_load_all(cli("export", "--format", "model-card", "--model", "two").stdout))["model-index"]
    newer = cli("export", "--format", "eval-results", "--model", "two", "--hub-benchmark", "lab/probes").stdout
    (entry,) = parse_eval_result_entries(yaml.safe_load(newer))
    assert index["name"] == "two"
    assert (entry.dataset_id, entry.value) == ("lab/probes", index["results"][0]["metrics"][0]["value"])


def test_a_result_without_recorded_columns_gives_way_to_a_later_one_on_its_classes(cli, survey):
    cli("run", "--model", "baseline:tfidf", *survey)
    for path in Path("results").rglob("*.json"):
        result = json.loads(path.read_text())
        del result["task"]["read_from"]
        path.write_text(json.dumps(result | {"created": "2020-01-01T00:00:00+00:00"}))
    write_csv(Path("survey.csv"), survey_rows(160))
    cli("run", "--model", "baseline:tfidf", *survey)
    found = cli.json("compare", "baseline:tfidf", "baseline:majority")
    assert found["train_sizes"] == {"survey": [128]}
    assert "several sets of rows" in found["notes"][0]
