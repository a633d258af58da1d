"""Whether two runs of one name, on different tasks, were of one function. Texts that both were given can tell.

A signature says which texts a run had, so it is kept in the user's own cache and never in a result.
"""

from pathlib import Path

import numpy as np

from bench.storage import cache_folder, read_arrays, text_digest, write_arrays

DIRECTIONS = 4
ROUNDING = 1e-3


def sign(vectors: list[np.ndarray]) -> np.ndarray:
    """[text][1 + DIRECTIONS]: the length of its layers' vectors together, and their projections on fixed directions."""
    joined = np.hstack(vectors).astype(float)
    directions = np.random.default_rng(0).normal(size=(joined.shape[1], DIRECTIONS))
    return np.column_stack([np.linalg.norm(joined, axis=1), joined @ directions])


def _path(revision: str) -> Path:
    return cache_folder("signatures") / f"{revision[:32]}.npz"


def keep(revision: str, cut_at: int | None, signatures: dict[str, np.ndarray]) -> None:
    keys = np.array([text_digest(f"{cut_at}:{text}")[:16] for text in signatures], "S16")
    write_arrays(_path(revision), {"texts": keys, "rows": np.array(list(signatures.values()))})


def agree(first: str, second: str) -> bool | None:
    """Whether two revisions gave the texts that they share the same vectors. None if that cannot be known."""
    a, b = read_arrays(_path(first)), read_arrays(_path(second))
    if a is None or b is None:
        return None
    shared, in_a, in_b = np.intersect1d(a["texts"], b["texts"], return_indices=True)
    if not len(shared):
        return None
    ours, theirs = a["rows"][in_a], b["rows"][in_b]
    return bool((np.abs(ours - theirs) <= ROUNDING * ours[:, :1]).all())
