"""A LoRA adapter gives peft's own vectors, and its identity covers its base."""

import numpy as np
import pytest
import transformers

import bench
from tests import made
from tests.helpers import SOURCE_TEXTS, pair
from tests.made import QUICK


@pytest.mark.parametrize("auto", ["AutoModel", "AutoModelForSequenceClassification"])
@pytest.mark.parametrize("beside_its_base", [False, True])
def test_an_adapter_gives_the_adapted_models_vectors(library, tmp_path, auto, beside_its_base):
    peft, base = library("peft"), made.model_folder(tmp_path / "base")
    config = peft.LoraConfig(target_modules=["query", "value"], init_lora_weights=False, lora_alpha=400)
    adapted, plain = (
        peft.get_peft_model(getattr(transformers, auto).from_pretrained(base), config),
        bench.embed(base, SOURCE_TEXTS),
    )
    adapted.save_pretrained(folder := base if beside_its_base else tmp_path / "adapter")
    vectors = bench.embed(folder, SOURCE_TEXTS)
    assert np.allclose(vectors, bench.embed((adapted, made.tokenizer()), SOURCE_TEXTS), atol=1e-4)
    assert not np.allclose(vectors, plain, atol=1e-2)


@pytest.mark.parametrize(
    ("adds_a_token", "options"),
    [
        (True, {"modules_to_save": ["word_embeddings"]}),
        (True, {}),
        (True, {"trainable_token_indices": [len(made.VOCABULARY)]}),
        (False, {"trainable_token_indices": [5, 6]}),
    ],
)
def test_an_adapter_that_trains_tokens_gives_pefts_vectors(library, tmp_path, adds_a_token, options):
    peft, base, tokenizer = library("peft"), made.model_folder(tmp_path / "base"), made.tokenizer()
    network = transformers.AutoModelForSequenceClassification.from_pretrained(base)
    if adds_a_token:
        tokenizer.add_tokens(["brexit"])
        network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    adapted = peft.get_peft_model(network, peft.LoraConfig(task_type="SEQ_CLS", target_modules=["query"], **options))
    for weight in (weight for weight in adapted.parameters() if weight.requires_grad):
        weight.data.normal_()
    adapted.save_pretrained("adapter")
    tokenizer.save_pretrained("adapter")
    texts = [*SOURCE_TEXTS, "brexit w1"]
    assert np.allclose(bench.embed("adapter", texts), bench.embed((adapted, tokenizer), texts), atol=1e-4)


def test_an_adapter_of_t5s_encoder_alone_gives_pefts_vectors(library, tmp_path):
    peft, base = library("peft"), made.model_folder(tmp_path / "base", "t5")
    config = peft.LoraConfig(target_modules=["q", "v"], init_lora_weights=False)
    adapted = peft.get_peft_model(transformers.T5EncoderModel.from_pretrained(base), config).eval()
    adapted.save_pretrained("adapter")
    expected = adapted(**made.tokenizer()(SOURCE_TEXTS[0], return_tensors="pt"))[0][0, 1:-1].mean(0).detach()
    assert np.allclose(bench.embed("adapter", SOURCE_TEXTS)[-1, 0], expected, atol=1e-4)


def test_an_adapters_identity_covers_its_base(library, tmp_path, survey):
    peft, base = library("peft"), made.model_folder(tmp_path / "base")
    peft.get_peft_model(pair(base)[0], peft.LoraConfig(target_modules=["query"])).save_pretrained("adapter")
    before = next(iter(bench.run("adapter", **QUICK)))["revision"]
    made.model_folder(base, seed=1)
    assert next(iter(bench.run("adapter", **QUICK)))["revision"] != before


def test_an_adapter_that_repeats_layers_is_refused(library, tmp_path):
    peft, base = library("peft"), made.model_folder(tmp_path / "base", "llama")
    config = peft.LoraConfig(r=2, layer_replication=[[0, 2], [1, 2]])
    peft.get_peft_model(pair(base)[0], config).save_pretrained("adapter")
    with pytest.raises(bench.InputError, match="repeats layers"):
        bench.embed("adapter", SOURCE_TEXTS)


def test_an_adapter_that_acts_only_after_some_tokens_is_refused_for_that(library, tmp_path):
    peft, base = library("peft"), made.model_folder(tmp_path / "base", "llama", auto="AutoModelForCausalLM")
    config = peft.LoraConfig(target_modules=["q_proj"], alora_invocation_tokens=[5], task_type="CAUSAL_LM")
    peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(base), config).save_pretrained("adapter")
    with pytest.raises(bench.InputError, match="acts only after some tokens"):
        bench.embed("adapter", SOURCE_TEXTS)
