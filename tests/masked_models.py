"""Tiny masked language models, and the command that adapts one."""

import pytest
from safetensors.torch import load_file

from tests import made

NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}


@pytest.fixture(scope="session")
def albert(tmp_path_factory):
    return masked_model(tmp_path_factory.mktemp("adapt") / "albert", "albert", "AlbertForPreTraining")


def masked_model(folder, kind, auto="AutoModelForMaskedLM", **options):
    made.network(kind, auto, vocab_size=len(made.VOCABULARY) + 1, **NO_DROPOUT | options).save_pretrained(folder)
    masking_tokenizer().save_pretrained(folder)
    return folder


def masking_tokenizer():
    tokenizer = made.tokenizer()
    tokenizer.add_special_tokens({"mask_token": "<mask>"})
    return tokenizer


@pytest.fixture
def adapt(albert, survey):
    return ["adapt", "--model", albert, "--data", "survey.csv", "--text-column", "text", "--batch-size", "8"]


def difference(first, second):
    weights = [load_file(f"{folder}/model.safetensors") for folder in (first, second)]
    return max(
        float((weights[0][name] - weights[1][name]).abs().max()) for name in weights[0] if "key.bias" not in name
    )
