"""What `bench adapt` reads, and how a score on those texts is marked."""

import io
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from bench.adapt import corpus, stream
from bench.adapt.record import read_record
from bench.adapt.stream import Splitter
from bench.models.seen import HASH, text_hash
from tests import made
from tests.masked_models import masking_tokenizer


@given(st.integers(1, 400), st.integers(10, 64))
def test_a_long_document_is_split_and_not_cut(words, limit):
    tokenizer, text = masking_tokenizer(), " ".join((made.WORDS * 7)[:words])
    pieces = [ids for ids, _ in Splitter(tokenizer, limit).pieces([text])]
    assert [token for piece in pieces for token in piece] == tokenizer(text)["input_ids"][1:-1]
    assert max(map(len, pieces)) <= limit - 2


def test_a_folder_of_text_files_is_read_whole_in_blocks(monkeypatch):
    monkeypatch.setattr(corpus, "BLOCK_CHARACTERS", 50)
    texts = {"a.txt": " ".join(made.WORDS), "deep/b.TXT": "\n".join(made.COMMON), ".hidden.txt": "no", "c.png": "no"}
    for name, text in texts.items():
        Path("texts", name).parent.mkdir(exist_ok=True)
        Path("texts", name).write_text(text)
    files = corpus.CorpusFiles([Path("texts")], None, None, "skip")
    assert " ".join(files.documents()).split() == made.WORDS + made.COMMON
    assert max(map(len, files.documents())) <= 50
    assert len(corpus.survey(files, io.BytesIO(), io.BytesIO()).held_out) == 1


def test_files_of_unknown_endings_are_counted_and_not_skipped_unasked(cli, albert):
    Path("speeches").mkdir()
    for name, row in zip(("a.txt", "b.txt", "c.1998", "d.1998", "e.RTF"), made.survey_rows(5)[1:], strict=True):
        Path("speeches", name).write_text(row[1])
    command = ["adapt", "--model", albert, "--data", "speeches", "--steps", "0", "--dry-run", "--output", "out"]
    assert "2 end in '.1998', 1 end in '.rtf'). Pass --other-files" in cli.refuses(*command)
    assert cli.json(*command, "--other-files", "read")["documents"] == 5
    assert cli.json(*command, "--other-files", "skip")["documents"] == 2


def test_each_line_can_be_a_document(cli, albert):
    Path("lines.txt").write_text("".join(f"{row[1]}\n\n" for row in made.survey_rows(40)[1:]))
    command = ["adapt", "--model", albert, "--data", "lines.txt", "--steps", "0", "--dry-run", "--output", "out"]
    assert "--line-by-line" in cli.refuses(*command)
    assert cli.json(*command, "--line-by-line")["documents"] == 40


def test_a_short_run_draws_on_the_whole_corpus(monkeypatch):
    monkeypatch.setattr(stream, "SHUFFLED_SEQUENCES", 50)
    rng = np.random.default_rng(0)
    halves = [[" ".join(rng.choice(words, 8))] for words in (made.WORDS[:30], made.WORDS[30:]) for _ in range(2000)]
    files = corpus.CorpusFiles([made.write_csv(Path("sorted.csv"), [["text"], *halves])], "text", None)
    found = corpus.survey(files, io.BytesIO(), io.BytesIO())
    first = islice(stream.Sequences(found, Splitter(masking_tokenizer(), 32), 8, 0, 0), 200)
    from_first_half = [np.median(example["input_ids"][1:-1]) < made.VOCABULARY.index("w30") for example in first]
    assert np.mean(from_first_half) == pytest.approx(0.5, abs=0.1)


def test_a_score_on_rows_of_the_corpus_is_marked_and_gets_no_verdict(cli, adapt, survey):
    rows = made.survey_rows(60, seed=5)
    for name, test in (("fresh", rows), ("leaky", [*rows, *made.survey_rows(7)[1:]])):
        made.write_csv(Path(f"{name}.csv"), test)
    cli(*adapt, "--steps", "0", "--output", "more")
    run = ["run", "--model", "more", *survey, "--protocol", "classic", "--seeds", "0", "--test-data"]
    compare, mark = ["compare", "more", "baseline:majority"], "adapted on 7 of the test rows"
    assert "adapted on" not in cli(*run, "fresh.csv", "--output", "fresh").output
    assert cli.json(*compare, "--results", "fresh")["significant"]
    assert "no verdict" in cli(*run, "leaky.csv").stdout
    assert not cli.json(*compare)["significant"]
    cli("site", "build")
    for shown in (cli(*compare), cli("export"), cli("export", "--format", "csv"), cli("report")):
        assert mark in shown.stdout
    assert "really beats" not in Path("report/index.html").read_text()
    assert mark in Path("site/index.html").read_text()


def test_the_folder_to_upload_holds_no_hash_of_a_text(cli, adapt, survey):
    cli(*adapt, "--steps", "1", "--output", "more")
    guess = np.array([text_hash(made.survey_rows(1)[1][1])], HASH).tobytes()
    assert not any(guess in file.read_bytes() for file in Path("more").iterdir())
    assert any(guess in file.read_bytes() for file in Path("cache/corpora").iterdir())


def test_adapting_a_model_again_does_not_clear_its_unknown_corpus(cli, adapt, survey):
    cli(*adapt, "--steps", "1", "--output", "more")
    shutil.rmtree("cache")
    made.write_csv(Path("other.csv"), made.survey_rows(40, seed=5))
    cli("adapt", "--model", "more", "--data", "other.csv", "--steps", "1", "--output", "again")
    assert "may hold the test rows" in cli("run", "--model", "again", *survey, "--protocol", "classic").stdout


def test_a_model_from_another_machine_gets_its_hashes_back_without_training(cli, adapt, survey):
    cli(*adapt, "--steps", "1", "--output", "more")
    shutil.rmtree("cache")
    run = ["run", "--model", "more", *survey, "--protocol", "classic", "--seeds", "0"]
    assert "may hold the test rows" in cli(*run).stdout
    assert not cli.json("compare", "more", "baseline:majority")["significant"]
    (users_folder := Path("more/checkpoints/checkpoint-5")).mkdir(parents=True)
    assert "Estimated" not in cli(*adapt, "--steps", "1", "--output", "more").stderr
    assert "adapted on 150 of the test rows" in cli(*run).stdout
    assert users_folder.is_dir()


def test_a_model_of_the_first_format_opens_with_its_hashes(cli, survey):
    folder = made.ROOT / "tests/formats/adapted"
    assert read_record(folder).held_out_loss_after is not None
    assert "adapted on" in cli("run", "--model", folder, *survey, "--protocol", "classic", "--seeds", "0").stdout


def test_the_mark_is_on_the_default_comparison_and_survives_saving_the_model_again(cli, adapt, survey):
    cli(*adapt, "--steps", "0", "--output", "more")
    for part in (transformers.AutoModel, transformers.AutoTokenizer):
        part.from_pretrained("more").save_pretrained("again")
    cli("run", "--model", "again", "--model", "baseline:length", *survey, "--protocol", "mdl", "--seeds", "0")
    compared = cli.json("compare", "again", "baseline:length")
    assert (compared["significant"], compared["withheld"]) == (False, "again was adapted on 150 of the test rows")
