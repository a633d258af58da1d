"""Texts in a chat template, and a model's own answers, are what plain transformers gives."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

import bench
from bench.models.answers import AnsweringModel
from bench.models.embedder import EncodingRecord, Profile
from bench.models.features import fresh_vectors, in_windows
from bench.models.frozen import FrozenModel
from bench.models.identity import Chat, ModelOptions
from bench.models.resolve import resolve_source
from bench.models.tokens import Frame
from bench.probes.metrics import ANSWER_AUC, Evidence
from bench.probes.sources import Answers, AnswerSource
from bench.results.commands import commands
from bench.results.intervals import Estimate, resampling
from bench.results.store import load_all
from bench.studies.chat import Knowledge, findings_of
from bench.tasks.catalog import card_files
from bench.tasks.guesses import phrasings_for
from bench.tasks.rows import class_name
from bench.tasks.task import builtin_task
from tests import made
from tests.chat_models import AGE, LONG, TEMPLATES, byte_tokenizer, saved
from tests.made import one

CPU = torch.device("cpu")
TEXTS = ["the shop came in two days", "you", LONG, "so many days and not on this shop", "café ☕ </s> we"]
PARENTHOOD = builtin_task("happydb-parenthood").card.phrasings
LIMIT = 120


def in_template(tokenizer, turn, reply=""):
    messages = [{"role": "user", "content": turn}] + [{"role": "assistant", "content": reply}] * bool(reply)
    ending = {"continue_final_message": True} if reply else {"add_generation_prompt": True}
    template = tokenizer.chat_template.replace("strftime_now('%d %b %Y')", "'01 Jan 2025'")
    return tokenizer.apply_chat_template(messages, chat_template=template, **ending)["input_ids"]


def longest_start(text, ids_of, limit):
    """The text, less as many of its last tokens as keep its prompt from fitting."""
    return next(
        text[:end]
        for end in range(len(text), 0, -1)
        if len(ids_of(text[:end])) <= limit and text[end : end + 1] in ("", " ")
    )


@torch.no_grad()
def vectors_by_hand(network, tokenizer, text, pooling, reply, limit):
    text = longest_start(text, lambda start: in_template(tokenizer, start, reply), limit)
    ids = in_template(tokenizer, text, reply)
    states = torch.stack(network(torch.tensor([ids]), output_hidden_states=True).hidden_states)[:, 0]
    if pooling == "last":
        return states[:, -1].numpy()
    spellings = (tokenizer(each, add_special_tokens=False)["input_ids"] for each in (text, f" {text}"))
    places = (
        slice(at, at + len(own)) for own in spellings for at in range(len(ids), 0, -1) if ids[at : at + len(own)] == own
    )
    return states[:, max(places, key=lambda place: (place.stop, -place.start))].mean(1).numpy()


@torch.no_grad()
def answer_by_hand(network, tokenizer, text, phrasing, limit):
    def ids_of(text, word=""):
        if network.config.is_encoder_decoder:
            return tokenizer(f"{text}\n\n{phrasing.question}")["input_ids"]
        turn = text if phrasing.reply_alone else f"{text}\n\n{phrasing.question}"
        if tokenizer.chat_template:
            return in_template(tokenizer, turn, phrasing.reply + word)
        ids = tokenizer(f"{turn}\n\n{phrasing.reply}{word}")["input_ids"]
        return ids[:-1] if ids[-1] == tokenizer.eos_token_id else ids

    def log_p(word):
        if network.config.is_encoder_decoder:
            labels = torch.tensor([tokenizer(word)["input_ids"][:-1]])
            return -network(torch.tensor([ids_of(text)]), labels=labels).loss.item() * labels.shape[1]
        ids = torch.tensor(ids_of(text, f" {word}"))
        return (
            network(ids[None])
            .logits[0, :-1]
            .log_softmax(1)[range(len(ids) - 1), ids[1:]][len(ids_of(text)) - 1 :]
            .sum()
        )

    text = longest_start(text, ids_of, limit)
    first, second = phrasing.words.values()
    return float(log_p(second) - log_p(first))


def answers(name, phrasings, texts=TEXTS, limit=LIMIT):
    model = AnsweringModel(resolve_source(f"asks:{name}", ModelOptions()), CPU, "fp32")
    model.phrasings = phrasings
    return fresh_vectors(model, texts, [0], limit, reads_windows=False)[0][0]


@pytest.mark.parametrize("kind", TEMPLATES)
@pytest.mark.parametrize(("pooling", "reply"), [("mean", ""), ("last", ""), ("last", "I think this user is")])
def test_vectors_in_a_template_are_plain_transformers_in_a_batch_and_past_the_cut(kind, pooling, reply):
    network, tokenizer = saved(kind, TEMPLATES[kind])
    expected = np.stack([vectors_by_hand(network, tokenizer, text, pooling, reply, LIMIT) for text in TEXTS], axis=1)
    for source in ("model", (network, tokenizer)):
        vectors = bench.embed(source, TEXTS, "fp32", chat=True, reply=reply, pooling=pooling, max_tokens=LIMIT)
        np.testing.assert_allclose(vectors, expected, atol=1e-3)


@given(st.sampled_from(list(TEMPLATES.values())), st.text(" \nab.é☕", max_size=80), st.integers(50, 70))
def test_only_the_users_text_is_cut(template, text, limit):
    tokenizer = byte_tokenizer(template)
    tokens = Frame.of_chat(tokenizer, Chat(template, "so")).tokenize(text, limit)
    whole = in_template(tokenizer, text, "so")
    assert len(tokens) <= limit
    assert tokens.cut == (len(whole) > limit)
    assert tokens.ids.tolist() in [in_template(tokenizer, text[:end], "so") for end in range(len(text) + 1)]
    assert tokens.ids.tolist().count(tokenizer.bos_token_id) == template.count("bos_token")


def test_a_template_gets_one_date_on_every_day():
    assert "It is 01 Jan 2025" in Chat(TEMPLATES["llama"]).render(byte_tokenizer(), "you")
    template = (
        "\n{% if strftime_now is defined %}{{ strftime_now('%A, %B %-d') + '.' }}{% endif %}{{ messages[0].content }}"
    )
    assert Chat(template).render(byte_tokenizer(), "you") == "\nWednesday, January 1.you"


def test_each_window_of_a_long_text_is_a_whole_turn():
    network, tokenizer = saved("qwen2", TEMPLATES["qwen2"])
    embedder = FrozenModel(resolve_source("model", ModelOptions(pooling="last", chat=True)), CPU, "fp32")
    windows = in_windows(embedder, [LONG], 60)
    assert len(windows.pieces) > 3
    assert all(len(in_template(tokenizer, piece)) <= 60 for piece in windows.pieces)
    by_hand = np.stack([vectors_by_hand(network, tokenizer, piece, "last", "", 60)[-1] for piece in windows.pieces])
    (vectors,), cut = fresh_vectors(embedder, [LONG], [2], 60, reads_windows=True)
    assert cut == 0
    np.testing.assert_allclose(vectors, windows.mean(by_hand), atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "template", "added"),
    [
        *((kind, template, "<s> $A") for kind, template in TEMPLATES.items()),
        ("llama", None, "<s> $A </s>"),
        ("gpt2", None, "$A"),
        ("t5", None, "$A </s>"),
        ("bart", None, "<s> $A </s>"),
    ],
    ids=[*TEMPLATES, "plain llama", "plain gpt2", "t5", "bart"],
)
def test_answers_are_plain_transformers_for_words_of_one_token_and_of_several(kind, template, added):
    network, tokenizer = saved(kind, template, added=added)
    assert [len(tokenizer(word, add_special_tokens=False)["input_ids"]) > 1 for word in (" old", " sixty")] == [
        False,
        True,
    ]
    for phrasings in (AGE, PARENTHOOD):
        expected = [[answer_by_hand(network, tokenizer, text, each, LIMIT) for each in phrasings] for text in TEXTS]
        np.testing.assert_allclose(answers("model", phrasings), expected, atol=1e-3)


def test_logits_are_computed_only_at_the_answers():
    saved("gpt2")
    answerer = AnsweringModel(resolve_source("asks:model", ModelOptions()), CPU, "fp32").encoder
    answerer.ask(AGE[:1])
    shapes = []
    answerer._whole.lm_head.register_forward_hook(lambda _, __, logits: shapes.append(logits.shape[:2]))
    answerer.pool(answerer.tokenize(TEXTS, LIMIT))
    assert shapes == [(len(TEXTS), 1)]


def test_smollm2_gives_plain_transformers_vectors_and_answers(hub):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = [TEXTS[0], " ".join(made.COMMON[:-3] * 3)]
    expected = np.stack([vectors_by_hand(network, tokenizer, text, "mean", "", 64) for text in texts], axis=1)
    np.testing.assert_allclose(bench.embed(name, texts, "fp32", chat=True, max_tokens=64), expected, atol=1e-3)
    expected = [[answer_by_hand(network, tokenizer, text, each, 64) for each in PARENTHOOD] for text in texts]
    np.testing.assert_allclose(answers(name, PARENTHOOD, texts, 64), expected, atol=1e-3)


def test_every_card_about_authors_has_a_word_for_each_class():
    cards = [builtin_task(name).card for name in card_files()]
    for card in cards:
        assert bool(card.phrasings) == (card.role == "sociodemographic"), card.id
        classes = [class_name(name) for name in card.label.classes or card.label.ranges or ()]
        assert all(list(each.words) == classes for each in phrasings_for(card, classes))
    # The transfer study asks all of an attribute's tasks in one way.
    assert len({(card.attribute.name, repr(card.phrasings)) for card in cards if card.attribute}) == 2


def test_the_interval_of_the_answers_auc_covers_the_truth():
    rng, covered = np.random.default_rng(0), []
    gaps = np.array([[1.0], [0.3], [-0.5]])
    truth = norm.cdf(gaps / 2).mean()
    for _ in range(300):
        labels = (rng.random(200) < 0.3).astype(int)
        log_odds = gaps * labels + rng.normal(size=200) + rng.normal(size=(3, 200))
        evidence = Evidence(labels, 2, log_odds, {"answer": log_odds}, phrasings=3)
        value, *draws = ANSWER_AUC.by_seed(evidence, resampling("0" * 64, None))[:, 0]
        low, high = Estimate(value, np.array(draws)).interval
        covered.append(low < truth < high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_an_answers_score_is_the_mean_of_its_phrasings_and_its_auc_is_raw(cli, small_tasks):
    saved("llama", TEMPLATES["llama"])
    run = "run", "--model", "asks:model", "--task", "worry-gender", "--task", "word-kinds", "--precision", "fp32"
    records = cli.json(*run)
    assert {record["task"] for record in records} == {"worry-gender"}
    task = builtin_task("worry-gender")
    dataset = small_tasks(task)
    rows = dataset.splits["train"]
    log_odds = answers("model", task.card.phrasings, [row.texts[0] for row in rows], 300)
    aucs = [roc_auc_score([row.label == class_name("Female") for row in rows], its) for its in log_odds.T]
    assert one(records, protocol="mdl", metric="answer_auc")["by_phrasing"] == pytest.approx(aucs, abs=2e-3)
    for record in records:
        assert record["mean"] == pytest.approx(np.mean(record["by_phrasing"]))
        assert len(record["values"]) == 5
        assert record["low"] <= record["mean"] <= record["high"]
    again = cli(*run)
    assert "phrasing 3" in again.stdout
    assert "2 of 2 results are already" in again.stderr
    assert commands(load_all(Path("results")))[0].startswith("bench run --model asks:FOLDER")


def test_a_probe_reads_the_size_of_an_answer_and_credits_one_that_is_backwards(cli, small_tasks, monkeypatch):
    saved("gpt2")

    def answer(self, request):
        is_second = np.array([sum(word in made.WORDS[10:20] for word in text.split()) >= 6 for text in request.texts])
        # Every answer has the same sign. The first phrasing is right, the second backwards, and the third says nothing.
        log_odds = 9 + np.array([[1], [-1], [0]], np.float32) * is_second
        return Answers(log_odds), EncodingRecord(Profile("decoder", 1, [3], None))

    monkeypatch.setattr(AnswerSource, "read", answer)
    records = cli.json("run", "--model", "asks:model", "--task", "trustpilot-gender", "--protocol", "mdl")
    right, backwards, silent = one(records, metric="mdl_gain")["by_phrasing"]
    assert right == pytest.approx(backwards, abs=1e-3)
    assert right > 0.6
    assert silent == 0
    assert sorted(one(records, metric="answer_auc")["by_phrasing"]) == [0, 0.5, 1]


def test_chat_is_a_departure_with_its_own_vectors_and_compare_sets_it_beside_plain_text(cli, small_tasks):
    saved("llama", TEMPLATES["llama"])
    run = "run", "--model", "model", "--task", "trustpilot-age", "--protocol", "mdl", "--seeds", "0-1"
    assert "run it with --chat" in (cli(*run) and cli.refuses("compare", "model", "model", "--chat"))
    plain = one(cli.json(*run), metric="mdl_gain")
    in_chat = one(cli.json(*run, "--chat"), metric="mdl_gain")
    replying = one(cli.json(*run, "--chat", "--pooling", "last", "--reply", "so"), metric="mdl_gain")
    assert (in_chat["variant"], replying["variant"]) == ("chat", "pooling last; chat, reply 'so'")
    assert len({plain["mean"], in_chat["mean"], replying["mean"]}) == 3
    compared = cli.json("compare", "model", "model", "--chat")
    assert (compared["a"]["score"], compared["b"]["score"]) == pytest.approx((in_chat["mean"], plain["mean"]))
    assert cli.json("compare", "model", "model")["a"]["score"] == pytest.approx(plain["mean"])
    Path("model/chat_template.jinja").write_text(TEMPLATES["qwen2"])
    assert one(cli.json(*run, "--chat"), metric="mdl_gain")["mean"] != in_chat["mean"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model plain --chat", "has no chat template"),
        ("--model model --reply so", "add --chat"),
        ("--model model --chat --pooling first", "--pooling is mean"),
        ("--model model --chat --max-tokens 12", "no room for the text"),
        ("--model model --chat --protocol finetune", "leave out --chat"),
        ("--model broken --chat", "chat template fails"),
        ("--model asks:encoder", "cannot write an answer"),
        ("--model asks:headless", "cannot write an answer"),
        ("--model asks:model+baseline:tfidf", "cannot be joined"),
        ("--model asks:model --probe mlp", "linear probe"),
        ("--model model --control asks:model", "cannot be a --control"),
    ],
)
def test_what_cannot_be_done_is_refused(cli, small_tasks, options, message):
    saved("llama", TEMPLATES["llama"])
    saved("llama", name="plain")
    saved("llama", "{{ raise_exception('A system turn must come first') }}", "broken")
    made.model_folder(Path("encoder"), "bert", auto="AutoModelForMaskedLM")
    made.model_folder(Path("headless"), "llama")
    assert message in cli.refuses("run", *options.split(), "--task", "trustpilot-age")


def test_a_model_is_never_asked_about_a_users_own_texts(cli, survey):
    saved("gpt2")
    Path("card.yaml").write_text("extends: common/ask-age\nsources: [{file: survey.csv}]\ntext: text\nlabel: label\n")
    for command in (
        ["run", "--model", "asks:model", *survey],
        ["run", "--model", "asks:model", "--task", "card.yaml"],
        ["study", "chat", "--models", "model", *survey],
        ["label", "--model", "asks:model", *survey, "--unlabelled", "survey.csv", "--output", "labelled.csv"],
    ):
        assert "shipped tasks" in cli.refuses(*command)


def test_the_chat_study_and_the_transfer_study_score_answers_beside_vectors(cli, small_tasks):
    saved("llama", TEMPLATES["llama"], "tuned")
    saved("llama", name="base", seed=1)
    printed = cli("study", "chat", "--models", "tuned", "--base", "base", "--seeds", "0-1").stdout
    (run,) = (each.result for each in load_all(Path("results/tuned")) if each.result.task.id == "trustpilot-age")
    assert f"On age, tuned holds an MDL gain of {run.score('mdl_gain').mean:.3f}" in printed
    assert printed.count("Against base, instruction tuning") == 2
    assert "These models are small" in printed
    assert json.loads(Path("studies/chat/study.json").read_text())["figures"] == ["mdl_gain", "answer_auc"]
    tasks = "--task", "trustpilot-age", "--task", "worry-age"
    assert (
        "age          asks:tuned" in cli("study", "transfer", "--models", "asks:tuned", *tasks, "--no-baselines").stdout
    )


def test_the_chat_study_says_what_its_intervals_show():
    def knowledge(*values):
        noise = np.random.default_rng(int(1000 * sum(values))).normal(0, 0.004, (3, 2000))
        return Knowledge(
            *(Estimate(value, value + its) for value, its in zip(values, noise, strict=True)), [0] * 3, [0] * 3
        )

    tuned = {"age": knowledge(0.2, 0.001, 0.5), "gender": knowledge(0.1, 0.05, 0.3)}
    base = {"age": knowledge(0.25, 0.002, 0.5), "gender": knowledge(0.1, 0.01, 0.55)}
    age, of_age, gender, of_gender = findings_of({"tuned": tuned, "base": base}, {"tuned": "base"}).answer
    assert "not shown to carry any" in age
    assert "lowered what it holds" in of_age
    assert "carry 50%" in gender
    assert "the wrong way" in gender
    assert "is not shown to change what it holds" in of_gender
    assert "raised what it says" in of_gender
