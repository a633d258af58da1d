"""Tiny chat models, and tasks about authors to ask them."""

from pathlib import Path

import pytest
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from bench.tasks.dataset import prepare
from bench.tasks.own_data import OwnData, own_task
from bench.tasks.task import builtin_task
from tests import made

TEMPLATES = {
    "llama": (
        "{{ bos_token }}<|system|>\nIt is {{ strftime_now('%d %b %Y') }}<|end|>{% for turn in messages %}"
        "<|{{ turn.role }}|>\n{{ turn.content | trim }}<|end|>{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
    ),
    "qwen2": (
        "{% for turn in messages %}<|system|>{{ turn.role }}\n{{ turn.content }}<|end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|system|>assistant\n{% endif %}"
    ),
    "gpt2": (
        "{{ bos_token }}{% for turn in messages %}{% if turn.role == 'user' %}[INST] {{ turn.content }} [/INST]"
        "{% else %} {{ turn.content }}{{ eos_token }}{% endif %}{% endfor %}"
    ),
}
LONG = " ".join(made.COMMON[:-3] * 12)
AGE = builtin_task("trustpilot-age").card.phrasings


def byte_tokenizer(template=None, added="<s> $A"):
    """As real ones do, it adds a token that a template writes too, and it spells rare words in several tokens."""
    special = ["<s>", "<pad>", "</s>", "<|system|>", "<|user|>", "<|assistant|>", "<|end|>"]
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    known = [LONG, *(f"{each.question} {each.reply} young old" for each in AGE)]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    core.train_from_iterator(
        known[:2] * 5 + known, trainers.BpeTrainer(vocab_size=340, special_tokens=special, initial_alphabet=alphabet)
    )
    core.post_processor = processors.TemplateProcessing(added, special_tokens=[("<s>", 0), ("</s>", 2)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=template, padding_side="left"
    )


def saved(kind, template=None, name="model", seed=0, added="<s> $A"):
    tokenizer = byte_tokenizer(template, added)
    sizes = {"n_positions": 256} if kind == "gpt2" else {"max_position_embeddings": 256}
    if kind in made.LLAMA_LIKE:
        sizes["num_key_value_heads"] = 1
    auto = "AutoModelForSeq2SeqLM" if kind in ("t5", "bart") else "AutoModelForCausalLM"
    network = made.network(kind, auto, seed, vocab_size=len(tokenizer), initializer_range=0.2, **sizes)
    network.save_pretrained(name)
    tokenizer.save_pretrained(name)
    return network, tokenizer


@pytest.fixture
def small_tasks(monkeypatch):
    """The shipped cards about authors, on 150 made-up rows each."""

    def prepare_made_up(task):
        if not task.card.phrasings:
            return prepare(task)
        classes = task.card.label.classes or list(task.card.label.ranges)
        made.write_csv(Path(f"{task.id}.csv"), made.survey_rows(150, classes, seed=task.id))
        return prepare(own_task(OwnData(f"{task.id}.csv", ["text"], "label")))

    monkeypatch.setattr("bench.runs.options.prepare", prepare_made_up)
    monkeypatch.setattr("bench.runs.options.missing_sources", lambda _: [])
    return prepare_made_up
