"""Two probes side by side, and results that outlive releases."""

import json
import re
import shutil
from pathlib import Path

import pytest

import bench
from bench.leaderboard import official
from bench.leaderboard.official import read_upload
from bench.leaderboard.submission import Submission
from bench.probes import registry
from bench.results import store
from bench.results.intervals import estimate
from bench.tasks.catalog import suite_tasks
from tests import made, simulated
from tests.made import one

RESULTS = Path("results")
RELEASED = made.ROOT / "tests/formats/1"
MAJORITY = ("run", "--model", "baseline:majority", "--task", RELEASED / "survey.yaml", "--protocol=mdl", "--seeds=0,1")


def probes_in(records):
    return {record["probe"] for record in records}


def edit(path, change):
    fields = json.loads(path.read_text())
    change(fields)
    path.write_text(json.dumps(fields))


@pytest.fixture
def released():
    shutil.copytree(RELEASED / "baseline-majority", RESULTS / "baseline-majority")
    return next(RESULTS.rglob("*.json"))


def test_the_linear_probe_is_the_default(cli):
    assert probes_in(cli.json(*MAJORITY)) == {"linear"}
    assert probes_in(bench.run("baseline:majority", "word-kinds", output="python")) == {"linear"}


def test_the_mlp_probe_gives_the_released_key_and_numbers(cli):
    found = cli.json(*MAJORITY, "--probe", "mlp")
    assert made.without_intervals(found) == [
        record | {"probe": "mlp"} for record in json.loads((RELEASED / "records.json").read_text())
    ]
    assert next(RESULTS.rglob("*.json")).name == next(RELEASED.glob("*/*/*.json")).name


def test_a_folder_of_version_1_results_keeps_them_beside_the_default_probes(cli, released):
    assert "Saved" not in cli(*MAJORITY, "--probe", "mlp").stderr
    assert probes_in(cli.json(*MAJORITY)) == {"linear"}
    assert probes_in(json.loads(cli("export", "--format", "json").stdout)) == {"linear", "mlp"}


@pytest.fixture
def mixed():
    for model, probes in (("org/both", ["mlp", "linear"]), ("org/also", ["mlp", "linear"]), ("org/old", ["mlp"])):
        for probe in probes:
            simulated.suite(RESULTS, model, 1 if probe == "mlp" else 2, ["cola"], probe=probe)


def test_compare_takes_a_probe_that_both_models_have(cli, mixed):
    assert cli.json("compare", "both", "also")["probe"] == "linear"
    assert cli.json("compare", "both", "also", "--probe", "mlp")["probe"] == "mlp"
    assert "(MLP probe, at 7,653 training labels)" in cli("compare", "both", "old").stdout


def test_compare_uses_every_task_that_is_named(cli):
    for model, skill in (("org/a", 1), ("org/b", 2)):
        simulated.suite(RESULTS, model, skill, ["cola", "trustpilot-age", "trustpilot-gender"])
    found = cli.json("compare", "a", "b", "--task", "cola", "--task", "trustpilot-age")
    assert found["tasks"] == ["cola", "trustpilot-age"]
    assert found == bench.compare("a", "b", task=["cola", "trustpilot-age"])


def test_gain_beyond_words_can_be_compared_under_the_linear_probe_alone(cli, mixed):
    found = cli.json("compare", "both", "also", "--metric", "mdl_gain_beyond_words")
    assert found["low"] < found["difference"] < found["high"]
    assert "--probe linear" in cli.refuses("compare", "both", "old", "--metric", "mdl_gain_beyond_words")


def test_a_table_shows_one_probe_and_says_which(cli, mixed):
    done = cli("export")
    assert "Showing the mlp probe's results" in done.stderr
    assert "beyond words" not in done.stdout
    assert "org/old" not in cli("export", "--probe", "linear").stdout


@pytest.mark.parametrize("command", [("export",), ("site", "build")])
def test_results_that_share_no_probe_are_refused(cli, mixed, command):
    simulated.suite(RESULTS, "org/new", 1, ["cola"])
    assert "share no probe" in cli.refuses(*command)


def test_two_methods_can_be_compared_on_macro_f1_and_not_on_code_lengths(cli, mixed):
    simulated.result(RESULTS, "org/both", "cola", "finetune", 3)
    found = cli.json("compare", "both", "both", "--probe", "finetune", "--probe", "linear")
    assert (found["metric"], found["a"]["method"], found["b"]["method"]) == ("macro_f1", "finetune", "linear")
    assert found["low"] > 0
    two_probes = ("--probe", "mlp", "--probe", "linear")
    assert "different scales" in cli.refuses("compare", "both", "both", *two_probes, "--metric", "mdl_gain")


def test_fine_tuned_results_go_with_either_probe_and_compare_at_shared_sizes(cli, mixed):
    simulated.result(RESULTS, "org/both", "fomc", "finetune", 1, sizes=[50, 200, 800])
    simulated.result(RESULTS, "org/old", "fomc", "finetune", 2, sizes=[50, 200])
    assert all("tuned" in cli("export", "--probe", probe).stdout for probe in ("mlp", "linear"))
    found = cli.json("compare", "both", "old", "--protocol", "finetune")
    assert (found["probe"], found["train_sizes"]) == (None, {"fomc": [200]})
    assert cli.json("compare", "both", "old", "--protocol", "finetune", "--train-size", 50)["difference"] < 0


def test_grouped_and_fine_tuned_results_can_be_published():
    simulated.suite(RESULTS, "org/a", 1, ["happydb-country", "fb-wiki-gender-by-author"])
    simulated.result(RESULTS, "org/a", "fomc", "finetune", 1, sizes=[50, 800])
    simulated.result(RESULTS, "org/a", "fomc", "finetune", 1, sizes=[50, 75])
    upload = read_upload(RESULTS)
    assert len(upload.results) == 5
    assert ["other training sizes" in reason for reason in upload.rejected] == [True]


def test_publishing_a_new_version_deletes_nothing_and_the_site_waits_for_it(cli):
    models = [Submission(model=name, revision=simulated.revision_of(name)) for name in ("org/a", "org/b")]
    Path("submissions").mkdir()
    for model in models:
        Path("submissions", model.filename).write_text(model.as_yaml())

    def publish(model, probe):
        official.publish(Path("leaderboard"), models, simulated.suite(RESULTS, model, 1, ["cola"], probe=probe), "ci")
        return cli("site", "build", "--results", "leaderboard").stdout

    publish("org/a", "mlp")
    publish("org/b", "mlp")
    assert "opens on the mlp probe" in publish("org/a", "linear")
    assert "opens on the linear probe" in publish("org/b", "linear")
    assert len(store.load_all(Path("leaderboard"))) == 8


@pytest.mark.parametrize("command", [(*MAJORITY, "--probe", "mlp"), ("export",)])
def test_a_newer_file_is_reported_as_that_and_left_alone(cli, released, command):
    edit(released, lambda fields: fields.update(format_version=2))
    before, message = released.read_bytes(), cli.refuses(*command)
    assert "newer sociobench" in message
    assert "damaged" not in message
    assert released.read_bytes() == before


@pytest.mark.parametrize("part", [None, "model", "task", "texts"])
def test_an_unknown_field_stops_nothing(cli, released, part):
    expected = cli("export", "--format", "json").stdout
    edit(released, lambda fields: (fields[part] if part else fields).update(added_later=1))
    assert cli("export", "--format", "json").stdout == expected
    assert "Saved" not in cli(*MAJORITY, "--probe", "mlp").stderr


def test_an_unknown_setting_or_version_loads_but_is_never_mistaken_for_the_protocol(cli):
    first, second = simulated.suite(RESULTS, "org/a", 1, ["cola"])
    edit(first.path, lambda fields: fields["settings"].update(whitening=True))
    edit(second.path, lambda fields: fields["settings"].update(protocol_version=7))
    variants = {record["variant"] for record in json.loads(cli("export", "--format", "json").stdout)}
    assert variants == {"whitening True", "protocol v7"}
    assert read_upload(RESULTS).results == []
    cli("site", "build")


def test_the_files_that_macos_adds_are_passed_over(cli, released):
    released.with_name(f"._{released.name}").write_bytes(b"\0\5\26\7")
    assert one(json.loads(cli("export", "--format", "json").stdout), metric="mdl_gain")


def test_an_interval_stays_within_the_metrics_range():
    stored = simulated.result(RESULTS, "org/a", "cola", "classic", 2.5, seed_noise=1, seeds=[0, 1])
    found = estimate(stored, "macro_f1")
    assert found.draws.max() > 1
    assert found.interval[1] == 1


def test_results_of_the_first_codebook_are_read_and_compared_only_among_themselves(cli):
    folder = made.ROOT / "tests/formats/codebook"
    shutil.copytree(folder, RESULTS)
    records = json.loads(cli("export", "--format", "json").stdout)
    assert [record.pop("variant") for record in records] == ["protocol v1"] * len(records)
    for record, released in zip(records, json.loads((folder / "records.json").read_text()), strict=True):
        assert record == released | {end: pytest.approx(released[end], abs=1e-5) for end in ("low", "high")}
    assert cli.json("compare", "baseline:tfidf", "baseline:majority")["significant"]
    assert "With the codebook and no labels" in cli("report").stdout

    run = ("run", "--task", RELEASED / "survey.yaml", "--codebook", folder / "codebook.csv", "--seeds", "0,1")
    assert "already" not in cli(*run, "--model", "baseline:typing", "--train-sizes", "0,20").stderr
    assert "2 results from an earlier version" in cli("report").stderr


def run_codebook(monkeypatch, model, version, **options):
    monkeypatch.setattr(registry, "with_probe", lambda *_: registry.at_version("codebook", "classic", version))
    for task in suite_tasks("coding")[:4]:
        simulated.result(RESULTS, model, task, "classic", 1, probe="codebook", **options)


def test_a_board_has_one_version_of_a_method_and_names_an_earlier_one(cli, monkeypatch):
    monkeypatch.setattr("bench.results.published.published_results", list)
    board = ("board", "--suite", "coding", "--probe", "codebook")
    run_codebook(monkeypatch, "org/old", 1)
    assert "codebook, earlier version 1" in (printed := cli(*board).stdout) and "org/old" in printed
    run_codebook(monkeypatch, "org/new", 2)
    assert "earlier" not in (printed := cli(*board).stdout) and "org/new" in printed and "org/old" not in printed
    assert "of org/old from an earlier version" in cli(*board).stderr
    assert "results of version 2 in common" in cli.refuses("compare", "org/old", "org/new")
    run_codebook(monkeypatch, "org/old", 2)
    cli("site", "build")
    rows = re.findall(r'<span class="note">(codebook[^<]*)<', Path("site/models/org__old.html").read_text("utf-8"))
    assert rows.count("codebook, layer 2") == rows.count("codebook, earlier version 1, layer 2") == 4


def test_a_comparison_takes_an_earlier_version_only_where_it_must_and_says_so(cli, monkeypatch):
    monkeypatch.setattr("bench.results.published.published_results", list)
    simulated.result(RESULTS, "org/old", "fomc", "classic", 1)
    for model, version in (("org/old", 1), ("org/both", 1), ("org/both", 2)):
        run_codebook(monkeypatch, model, version)
    compare = ("compare", "org/old", "org/both", "--task", "fomc")
    assert "from an earlier version" in cli(*compare, "--probe", "codebook").stdout
    assert "earlier" not in cli(*compare, "--probe", "linear", "--probe", "codebook").stdout


@pytest.mark.parametrize("sheet", ["plain", "grouped"])
def test_a_released_sheet_gives_its_shares_and_can_be_continued(cli, sheet):
    folder = made.ROOT / "tests/formats/sheets"
    corpus, coded = folder / "corpus.sav", folder / f"{sheet}.csv"
    label = ("label", "--model", "baseline:tfidf", "--text-column", "text", "--label-column", "label")
    classes = cli.json(*label, "--data", coded, "--unlabelled", corpus, "--output", "out.csv")["classes"]
    released = json.loads((folder / "shares.json").read_text())[sheet]
    for name, figures in released.items():
        assert {key: classes[name][key] for key in figures} == pytest.approx(figures, abs=1e-4)
    cli("sample", "--data", corpus, "--text-column", "text", "--rows", 10, "--after", coded, "--output", "more.csv")
    Path("both.csv").write_text(coded.read_text() + Path("more.csv").read_text())
    assert cli.json(*label, "--data", "both.csv", "--unlabelled", corpus, "--output", "out.csv")["coded_rows"] == 55


def test_a_baselines_newer_result_does_not_hide_the_models_older_ones(cli, monkeypatch):
    monkeypatch.setattr("bench.results.published.published_results", list)
    run_codebook(monkeypatch, "org/old", 1)
    run_codebook(monkeypatch, "baseline:tfidf", 2, layers=0, revision="1")
    printed = cli("board", "--suite", "coding", "--probe", "codebook", "--layers", "last").stdout
    assert "earlier version 1" in printed and "org/old" in printed
