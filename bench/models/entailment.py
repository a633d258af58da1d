"""An entailment (NLI) model, which reads a text with a statement and says whether the one implies the other."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.console import notice
from bench.errors import InputError
from bench.models.checks import SAMPLE_TEXTS, agreeing_stack
from bench.models.devices import copies_that_fit
from bench.models.embedder import Batch, Profile
from bench.models.encoder import Encoder, shorter_limit
from bench.models.features import features_folder
from bench.models.files import count_weights, entailment_output, local_folder
from bench.models.frozen import kernel_rates
from bench.models.identity import Model
from bench.models.kernels import choose_kernel
from bench.models.tokens import Tokens, count_tokens
from bench.storage import recall, remembered

LEAST_ROOM_FOR_TEXT = 16

HEADS: dict[str, Callable[[Any, Tensor], Tensor]] = {
    "BertModel": lambda whole, first: whole.classifier(whole.bert.pooler(first)),
    "RobertaModel": lambda whole, first: whole.classifier(first),
    "XLMRobertaModel": lambda whole, first: whole.classifier(first),
    "DebertaV2Model": lambda whole, first: whole.classifier(whole.pooler(first)),
}
"""For each network that can run without padding, the function from its first token's last state to the logits."""


class PairEncoder(Encoder):
    """Gives one vector for a text and `statement`: the last layer's mean, and then the log odds of entailment."""

    truncation = "only_first"
    statement = SAMPLE_TEXTS[1]

    def __init__(self, whole: Any, tokenizer: Any, limit: int | None, model: Model, device: torch.device) -> None:
        super().__init__(whole.base_model, tokenizer, limit, prefix=model.prefix, device=device)
        self._whole = whole
        self._entails = entailment_output(model)
        self._has_pad_token = getattr(whole.config, "pad_token_id", None) is not None

    def tokenize(self, texts: Sequence[str], max_tokens: int, seconds: Sequence[str] = ()) -> list[Tokens]:
        if self._whole.config.is_encoder_decoder:
            # BART's head finds a pair's end by counting this token.
            texts = [text.replace(self.tokenizer.eos_token, " ") for text in texts]
        return super().tokenize(texts, max_tokens, [self.statement] * len(texts))

    @torch.no_grad()
    def pool(self, batch: Sequence[Tokens], layers: Sequence[int] | None = None) -> list[np.ndarray]:
        if self.unpadded:
            places, by_layer = self.unpadded.run(self.inputs(batch))
            *_, last = by_layer
            states = [last[positions] for positions in places]
            logits = HEADS[type(self.network).__name__](
                self._whole, torch.stack([row_states[:1] for row_states in states])
            )
        else:
            if not self._has_pad_token:
                # A decoder's head reads the last token that is not padding. Every pair ends in the same token, so
                # any other token can pad.
                self.pad_id = self._whole.config.pad_token_id = 1 if batch[0].ids[-1] == 0 else 0
            output = self._whole(**self.inputs(batch), output_hidden_states=True)
            layers_states = output.get("hidden_states") or output.decoder_hidden_states
            states = layers_states[-1].cpu()
            logits = output.logits.cpu()
        means = torch.stack(
            [row_states[: len(row)][row.own].mean(0) for row, row_states in zip(batch, states, strict=True)]
        )
        others = logits[:, torch.arange(logits.shape[1]) != self._entails]
        return [torch.column_stack([means, logits[:, self._entails] - others.logsumexp(1)]).numpy()]


class EntailmentModel:
    """An NLI model that is loaded once, when first needed, for all of a codebook's statements. It runs in fp32."""

    def __init__(self, model: Model, device: torch.device, batch_tokens: int | None) -> None:
        self.model = model
        self.device = device
        self.batch_tokens = batch_tokens
        self.key = ["entailment", model.key, version("transformers")]

    @property
    def is_known(self) -> bool:
        return bool(recall("models", self.key))

    @cached_property
    def tokenizer(self) -> Any:
        from bench.models.loading import load_tokenizer

        return load_tokenizer(self.model)

    @cached_property
    def encoder(self) -> PairEncoder:
        from bench.models.loading import length_limit, load_config, load_weights, loading

        notice(f"Loading {self.model.id}")
        with loading(self.model):
            folder = local_folder(self.model)
            config = load_config(self.model, folder)
            whole, missing, _ = load_weights(
                self.model, folder, config, "AutoModelForSequenceClassification", self.device, torch.float32
            )
            if missing:
                raise InputError(f"The checkpoint of {self.model.id} lacks weights for entailment ({min(missing)}).")
            limit = length_limit(whole.base_model, self.tokenizer)
            encoder = PairEncoder(whole, self.tokenizer, limit, self.model, self.device)
        # Both the weights and the copy of them that the fast path packs must fit.
        has_room = copies_that_fit(self.model, self.device) >= 2
        if has_room and type(encoder.network).__name__ in HEADS and (stack := agreeing_stack(encoder)):
            encoder.unpadded = stack(encoder.network, choose_kernel(kernel_rates(self.device, "fp32"), "fp32"))
        return encoder

    @cached_property
    def profile(self) -> Profile:
        def describe() -> dict[str, Any]:
            encoder = self.encoder
            width = encoder.pool(encoder.tokenize(SAMPLE_TEXTS[:1], 64))[0].shape[1]
            parameters = count_weights(encoder.network)
            return {"parameters": parameters, "widths": [width], "limit": encoder.limit}

        return Profile("encoder", **remembered("models", self.key, describe))


class WithStatement:
    """An `Embedder` that reads each text with one statement. A long text is cut, and the statement never."""

    precision = "fp32"

    def __init__(self, nli: EntailmentModel, statement: str) -> None:
        self._nli = nli
        self._statement = statement
        self.name = nli.model.id

    @property
    def profile(self) -> Profile:
        return self._nli.profile

    def cut_at(self, max_tokens: int) -> int:
        return shorter_limit(max_tokens, self.profile.limit)

    def cache_folder(self, max_tokens: int) -> Path:
        return features_folder([self._nli.key, self._nli.device.type, self.cut_at(max_tokens), self._statement])

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        tokenizer = self._nli.tokenizer
        separators = tokenizer.num_special_tokens_to_add(pair=True) - tokenizer.num_special_tokens_to_add()
        statement = len(tokenizer(self._statement, add_special_tokens=False)["input_ids"]) + separators
        return [count + statement for count in count_tokens(tokenizer, self._nli.model.prefix, texts)]

    def check_fits(self, max_tokens: int) -> None:
        if self.count_tokens([""])[0] + LEAST_ROOM_FOR_TEXT > self.cut_at(max_tokens):
            raise InputError(
                f"The description '{self._statement[:40]}...' leaves no room for a text in the "
                f"{self.cut_at(max_tokens)} tokens that {self.name} reads; shorten it."
            )

    def encode(self, texts: Sequence[str], layers: Sequence[int] | None, max_tokens: int) -> Iterator[Batch]:
        encoder = self._nli.encoder
        encoder.statement = self._statement
        return encoder.encode(texts, None, max_tokens, self._nli.batch_tokens)
