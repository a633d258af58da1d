"""A language model's own answer to a question about a text's author, as the log odds of two words."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.errors import InputError
from bench.models.embedder import Batch, Profile
from bench.models.encoder import Encoder, shorter_limit
from bench.models.features import features_folder
from bench.models.files import count_weights, local_folder
from bench.models.frozen import FrozenModel
from bench.models.identity import ASKS, Model
from bench.models.kernels import Kernel, use_kernel
from bench.models.tokens import Frame, Tokens, added_tokens
from bench.tasks.card import PHRASINGS, Phrasing
from bench.tasks.guesses import digest_of

SAMPLE_PHRASINGS = (
    Phrasing(question="Is this about a shop?", reply="The answer is", words={"no": "no", "yes": "yes"}),
    Phrasing(question="Is this long or short?", reply="It is", words={"long": "long", "short": "short"}),
    Phrasing(question="Is this formal?", reply="I would call it", words={"no": "casual", "yes": "formal"}),
)
"""The questions for the checks at load time, whose verdict must not depend on which task comes first."""

Word = tuple[int, ...]
"""A word's token ids."""


@dataclass(frozen=True)
class Prompted(Tokens):
    """One text's prompts, as tokens. The fields that it inherits describe the longest prompt."""

    prompts: Sequence[Tokens] = ()
    """One for each phrasing."""


@dataclass(frozen=True)
class Branch:
    """One row that the model reads for each text: a phrasing's prompt, and then a word without its last token.

    Two words of one token each, as most are, need only one branch.
    """

    phrasing: int
    stem: Word


class Answerer(Encoder):
    """Gives one vector for a text: under each phrasing, the log odds of the second word against the first."""

    def __init__(
        self, whole: Any, network: Any, tokenizer: Any, limit: int | None, model: Model, device: torch.device
    ) -> None:
        super().__init__(network, tokenizer, limit, device=device)
        self._chat = model.chat
        self._whole = whole
        self._frames: list[Frame] = []
        self._words: list[list[Word]] = []

    def _frame(self, phrasing: Phrasing) -> Frame:
        raise NotImplementedError

    def _word(self, phrasing: Phrasing, word: str) -> Word:
        raise NotImplementedError

    def _logits(self, batch: Sequence[Prompted], branches: Sequence[Branch]) -> list[Tensor]:
        """For each branch, [text][step][token]: after the prompt, and after each token of the stem."""
        raise NotImplementedError

    def ask(self, phrasings: Sequence[Phrasing]) -> None:
        self._frames = [self._frame(phrasing) for phrasing in phrasings]
        self._words = [[self._word(phrasing, word) for word in phrasing.words.values()] for phrasing in phrasings]

    @property
    def lacks_words(self) -> bool:
        return any(self.tokenizer.unk_token_id in word for words in self._words for word in words)

    def tokenize(self, texts: Sequence[str], max_tokens: int, seconds: Sequence[str] = ()) -> list[Tokens]:
        longest_stem = max(len(word) for words in self._words for word in words) - 1
        limit = shorter_limit(max_tokens, self.limit and self.limit - longest_stem)
        rows: list[Tokens] = []
        for text in texts:
            prompts = [frame.tokenize(text, limit) for frame in self._frames]
            longest = max(prompts, key=len)
            rows.append(Prompted(longest.ids, longest.own, cut=any(prompt.cut for prompt in prompts), prompts=prompts))
        return rows

    @torch.no_grad()
    def pool(self, batch: Sequence[Any], layers: Sequence[int] | None = None) -> list[np.ndarray]:
        branches = list(
            dict.fromkeys(Branch(index, word[:-1]) for index, words in enumerate(self._words) for word in words)
        )
        logits = self._logits(batch, branches)
        log_p = {branch: of_branch.float().log_softmax(2) for branch, of_branch in zip(branches, logits, strict=True)}

        def log_p_of(phrasing: int, word: Word) -> Tensor:
            return log_p[Branch(phrasing, word[:-1])][:, range(len(word)), word].sum(1)

        odds = [log_p_of(index, second) - log_p_of(index, first) for index, (first, second) in enumerate(self._words)]
        return [torch.column_stack(odds).cpu().numpy()]


class DecoderAnswerer(Answerer):
    """Writes the start of the model's reply, and scores each word as its continuation.

    A chat model reads the prompt in its chat template.
    """

    def _render(self, phrasing: Phrasing, text: str, word: str = "") -> str:
        turn = text if phrasing.reply_alone else f"{text}\n\n{phrasing.question}"
        reply = f"{phrasing.reply} {word}".strip()
        return replace(self._chat, reply=reply).render(self.tokenizer, turn) if self._chat else f"{turn}\n\n{reply}"

    def _frame(self, phrasing: Phrasing) -> Frame:
        # A prompt that is to be continued gets no token that ends a text.
        opening = () if self._chat else added_tokens(self.tokenizer)[0]
        return Frame(self.tokenizer, partial(self._render, phrasing), (opening, ()))

    def _word(self, phrasing: Phrasing, word: str) -> Word:
        texts = [self._render(phrasing, "Thanks!", ending) for ending in ("", word)]
        prompt, continued = self.tokenizer(texts, add_special_tokens=False)["input_ids"]
        if continued[: len(prompt)] != prompt:
            raise InputError(f"The model's tokenizer joins the answer '{word}' to the word before it.")
        return tuple(continued[len(prompt) :])

    def _logits(self, batch: Sequence[Prompted], branches: Sequence[Branch]) -> list[Tensor]:
        def row(text: Prompted, branch: Branch) -> Tokens:
            ids = torch.cat([text.prompts[branch.phrasing].ids, torch.tensor(branch.stem, dtype=torch.long)])
            return Tokens(ids, torch.ones_like(ids, dtype=torch.bool))

        if not self.unpadded:
            return [
                self._last_logits([row(text, branch) for text in batch], len(branch.stem) + 1) for branch in branches
            ]
        # A text's rows are neighbours, so the fast path computes the text once for all of them.
        places, by_layer = self.unpadded.run(self.inputs([row(text, branch) for text in batch for branch in branches]))
        (states,) = deque(by_layer, maxlen=1)
        wanted = [
            torch.stack([positions[-len(branch.stem) - 1 :] for positions in places[index :: len(branches)]])
            for index, branch in enumerate(branches)
        ]
        logits = self._whole.get_output_embeddings()(states[torch.cat(wanted, dim=1)])
        return list(logits.split([part.shape[1] for part in wanted], dim=1))

    def _last_logits(self, rows: Sequence[Tokens], steps: int) -> Tensor:
        """Runs the model, with its head on each row's last tokens alone.

        Whatever the model does after the head still runs.
        """
        positions = torch.tensor([range(len(row) - steps, len(row)) for row in rows])

        def keep_last(_: Any, arguments: tuple[Tensor]) -> Tensor:
            (states,) = arguments
            return states.take_along_dim(positions[:, :, None].to(states.device), dim=1)

        with self._whole.get_output_embeddings().register_forward_pre_hook(keep_last):
            return self._whole(**self.inputs(rows), use_cache=False).logits


class EncoderDecoderAnswerer(Answerer):
    """The encoder reads the text and the question, and each word is scored as the start of the decoder's output."""

    def use_kernel(self, kernel: Kernel) -> None:
        super().use_kernel(kernel)
        use_kernel(self._whole.get_decoder(), kernel)

    def _frame(self, phrasing: Phrasing) -> Frame:
        return Frame(self.tokenizer, lambda text: f"{text}\n\n{phrasing.question}", added_tokens(self.tokenizer))

    def _word(self, phrasing: Phrasing, word: str) -> Word:
        opening, _ = added_tokens(self.tokenizer)
        return (*opening, *self.tokenizer(word, add_special_tokens=False)["input_ids"])

    def _logits(self, batch: Sequence[Prompted], branches: Sequence[Branch]) -> list[Tensor]:
        logits = []
        start = self._whole.generation_config.decoder_start_token_id
        for phrasing, its_branches in groupby(branches, lambda branch: branch.phrasing):
            inputs = self.inputs([text.prompts[phrasing] for text in batch])
            encoded = {"encoder_outputs": self.network(**inputs), "attention_mask": inputs["attention_mask"]}
            for branch in its_branches:
                begun = torch.tensor([[start, *branch.stem]] * len(batch), device=self.device)
                logits.append(self._whole(**encoded, decoder_input_ids=begun, use_cache=False).logits)
        return logits


class AnsweringModel(FrozenModel):
    """An `Embedder` of answers. It is loaded once, and `phrasings` is set for each task in turn."""

    phrasings: Sequence[Phrasing] = SAMPLE_PHRASINGS

    def cache_folder(self, max_tokens: int) -> Path:
        return features_folder([super().cache_folder(max_tokens).name, digest_of(self.phrasings)])

    def encode(self, texts: Sequence[str], layers: Sequence[int] | None, max_tokens: int) -> Iterator[Batch]:
        assert isinstance(self.encoder, Answerer)
        self.encoder.ask(self.phrasings)
        if self.encoder.lacks_words:
            raise InputError(f"The tokenizer of {self.name} cannot spell the words of this task's answers.")
        return super().encode(texts, layers, max_tokens)

    def _load(self, dtype: torch.dtype) -> tuple[Encoder, Profile]:
        from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

        from bench.models.loading import (
            describe_network,
            length_limit,
            load_config,
            load_tokenizer,
            load_weights,
            loading,
        )

        model = self.model
        name = model.id.removeprefix(ASKS)
        cannot_write = InputError(
            f"{name} cannot write an answer. {ASKS} takes a decoder or an encoder-decoder that was saved with its "
            "language-model head."
        )
        with loading(model):
            folder = local_folder(model)
            config = load_config(model, folder)
            has_two_halves = config.is_encoder_decoder
            if not (has_two_halves or type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or model.trust_remote_code):
                raise cannot_write
            auto_class = "AutoModelForSeq2SeqLM" if has_two_halves else "AutoModelForCausalLM"
            whole, missing, _ = load_weights(model, folder, config, auto_class, self.device, dtype)
            network = whole.get_encoder() if has_two_halves else whole.base_model
            tokenizer = load_tokenizer(model)
            kind = EncoderDecoderAnswerer if has_two_halves else DecoderAnswerer
            answerer = kind(whole, network, tokenizer, length_limit(network, tokenizer), model, self.device)
            profile = describe_network(answerer, has_two_halves, [], name)
            if missing or profile.architecture == "encoder":
                raise cannot_write
            answerer.ask(SAMPLE_PHRASINGS)
        parameters = count_weights(whole)
        return answerer, replace(profile, parameters=parameters, widths=[PHRASINGS], notices=[])
