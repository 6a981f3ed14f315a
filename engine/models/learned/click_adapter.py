"""The kernel expansion over point prompts that spaces saved by version 0.2 may hold. It is never fitted."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from engine.utils.serialization import stored


@stored(
    "lessons",
    "digests vectors words pushes sharpness faintest",
    attributes={
        "vectors": "embeddings",
        "words": "word_indices",
        "pushes": "dual_coefficients",
        "sharpness": "gamma",
        "faintest": "kernel_cutoff",
    },
)
@dataclass(frozen=True, eq=False)
class ClickAdapter:
    """An additive correction to the patch classifier's logits."""

    digests: tuple[str, ...]  # Of each prompt's photo.
    embeddings: np.ndarray  # float32 unit vectors, (prompt_count, feature_count)
    word_indices: np.ndarray  # (class_count,), ascending from UNLABELLED.
    dual_coefficients: np.ndarray  # float32, (prompt_count, class_count + 1); the last is 0, for other words.
    gamma: float
    kernel_cutoff: float

    def remove_photos(self, digests: Collection[str]) -> "ClickAdapter | None":
        """Drop these photos' prompts. Returns this adapter if it has none, and None if it has no others."""
        kept = [index for index, digest in enumerate(self.digests) if digest not in digests]
        if len(kept) == len(self.digests):
            return self
        if not kept:
            return None
        return replace(
            self,
            digests=tuple(self.digests[index] for index in kept),
            embeddings=self.embeddings[kept],
            dual_coefficients=self.dual_coefficients[kept],
        )

    def compute_logit_offsets(self, embeddings: np.ndarray, word_indices: np.ndarray) -> np.ndarray:
        """Compute offsets of shape (photo_count, candidate_count, position_count).

        Args:
            embeddings: Unit vectors, shape (photo_count, position_count, feature_count).
            word_indices: Shape (photo_count, candidate_count).
        """
        coefficients = self.dual_coefficients.T[self._find_columns(word_indices)]
        return coefficients @ self._compute_kernel(embeddings).swapaxes(1, 2)

    def _compute_kernel(self, embeddings: np.ndarray) -> np.ndarray:
        return np.maximum(np.exp(self.gamma * (embeddings @ self.embeddings.T - 1)) - self.kernel_cutoff, 0)

    def _find_columns(self, word_indices: np.ndarray) -> np.ndarray:
        """Return each word's column of `dual_coefficients`; -1, the zero column, for an unknown word."""
        columns = np.searchsorted(self.word_indices, word_indices).clip(max=len(self.word_indices) - 1)
        return np.where(self.word_indices[columns] == word_indices, columns, -1)
