"""A text as a model's tokens, and the frame that a chat template or a question puts round it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import torch

from bench.errors import InputError
from bench.models.identity import Chat

PLACEHOLDER = "sociobench0text"
TEXTS_A_CALL = 256

Added = tuple[Sequence[int], Sequence[int]]
"""The ids of special tokens before a text, and after it."""


@dataclass(frozen=True)
class Tokens:
    ids: torch.Tensor
    own: torch.Tensor
    """True for the text's own tokens, false for those that the tokenizer or a frame added."""
    types: torch.Tensor | None = None
    cut: bool = False

    def __len__(self) -> int:
        return self.ids.shape[0]


class Frame:
    """Fixed words before and after a text. A long text is cut, and the frame never is."""

    def __init__(self, tokenizer: Any, render: Callable[[str], str], added: Added = ((), ())) -> None:
        """`added` are the special tokens to put round the rendered text. A chat template writes its own."""
        if not tokenizer.is_fast:
            raise InputError("This tokenizer cannot say where its tokens lie in a text, so it cannot read a prompt.")
        self._tokenizer = tokenizer
        self._render = render
        self._added = added
        self._opening, *closings = render(PLACEHOLDER).split(PLACEHOLDER)
        if len(closings) != 1:
            raise InputError("The model's chat template does not hold the user's text exactly once.")
        self._closing = closings[0]

    @classmethod
    def of_chat(cls, tokenizer: Any, chat: Chat) -> "Frame":
        return cls(tokenizer, lambda text: chat.render(tokenizer, text))

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(self._tokens_and_starts(text)[0]) for text in texts]

    def tokenize(self, text: str, limit: int) -> Tokens:
        tokens, starts = self._tokens_and_starts(text)
        is_cut = len(tokens) > limit
        while (excess := len(tokens) - limit) > 0:
            if excess >= len(starts):
                raise InputError(
                    f"The prompt round a text takes {len(tokens) - len(starts)} tokens, which leaves no room for the "
                    f"text in {limit}; raise --max-tokens, or shorten any --reply."
                )
            # The cut is made in the text, since one token can hold both its last character and the frame's first.
            text = text[: min(starts[-excess], len(text) - 1)]
            tokens, starts = self._tokens_and_starts(text)
        return replace(tokens, cut=is_cut)

    def _tokens_and_starts(self, text: str) -> tuple[Tokens, list[int]]:
        """Returns the framed text's tokens, and where each of the text's own tokens starts in the text."""
        framed = self._render(text)
        if not framed.startswith(self._opening) or not framed.endswith(self._closing):
            raise InputError(f"The model's chat template changes its own words round the text {text[:40]!r}.")
        encoded = self._tokenizer(framed, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        first = len(self._opening)
        last = len(framed) - len(self._closing)
        own = [first < last and end > first and start < last for start, end in encoded["offset_mapping"]]
        # Many templates strip the space round a text.
        stripped = 0 if framed.startswith(text, first) else len(text) - len(text.lstrip())
        starts = [max(0, start - first) + stripped for start, _ in compress(encoded["offset_mapping"], own)]
        before, after = self._added
        ids = torch.tensor([*before, *encoded["input_ids"], *after])
        return Tokens(ids, torch.tensor([False] * len(before) + own + [False] * len(after))), starts


def count_tokens(tokenizer: Any, prefix: str, texts: Sequence[str], chat: Chat | None = None) -> list[int]:
    """Counts each whole text's tokens, with its prefix and all that the tokenizer or the chat template adds."""
    texts = [prefix + text for text in texts]
    if chat:
        return Frame.of_chat(tokenizer, chat).count_tokens(texts)
    parts = (texts[start : start + TEXTS_A_CALL] for start in range(0, len(texts), TEXTS_A_CALL))
    return [len(ids) for part in parts for ids in tokenizer(part, truncation=False, verbose=False)["input_ids"]]


def added_tokens(tokenizer: Any) -> Added:
    encoded = tokenizer("a", return_special_tokens_mask=True)
    own = [index for index, is_added in enumerate(encoded["special_tokens_mask"]) if not is_added]
    return encoded["input_ids"][: own[0]], encoded["input_ids"][own[-1] + 1 :]
