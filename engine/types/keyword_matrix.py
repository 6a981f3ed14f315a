"""The binary photo × word matrix of the paper's equations 1 and 2, in compressed sparse row (CSR) form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from engine.utils.serialization import stored

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MAX_COOCCURRENCE_PHOTO_COUNT = 500


@stored(
    "keywords",
    "size starts words",
    attributes={"size": "word_count", "starts": "row_offsets", "words": "word_indices"},
)
@dataclass(frozen=True, eq=False)
class KeywordMatrix:
    """The index arrays of a `scipy.sparse.csr_array`, which does the matrix operations.

    The array is built on first use, so that opening a space and showing a photo do not import SciPy.
    """

    word_count: int  # The vocabulary size.
    row_offsets: np.ndarray  # CSR `indptr`: int64, (photo_count + 1,).
    word_indices: np.ndarray  # CSR `indices`: int32, (entry_count,), ascending within each photo.

    @classmethod
    def from_keywords(cls, keywords: Iterable[Iterable[str]], vocabulary: Sequence[str]) -> "KeywordMatrix":
        """Index each photo's keywords. Those outside `vocabulary` are dropped."""
        indices = {word: index for index, word in enumerate(vocabulary)}
        rows = [sorted({indices[word] for word in words if word in indices}) for words in keywords]
        row_offsets = np.cumsum([0, *map(len, rows)])
        return cls(len(vocabulary), row_offsets, np.array([word for row in rows for word in row], np.int32))

    @classmethod
    def from_pairs(
        cls, photo_indices: np.ndarray, word_indices: np.ndarray, photo_count: int, word_count: int
    ) -> "KeywordMatrix":
        """Build a (photo_count, word_count) matrix from parallel index arrays, which may repeat a pair."""
        from scipy.sparse import csr_array

        return cls._from_matrix(
            csr_array(
                (np.ones(len(photo_indices), bool), (photo_indices, word_indices)),
                shape=(photo_count, word_count),
            )
        )

    @classmethod
    def _from_matrix(cls, matrix: "csr_array") -> "KeywordMatrix":
        return cls(int(matrix.shape[1]), matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32))

    @cached_property
    def matrix(self) -> "csr_array":
        """bool, shape (photo_count, word_count)."""
        from scipy.sparse import csr_array

        values = np.ones(len(self.word_indices), bool)
        return csr_array((values, self.word_indices, self.row_offsets), shape=(len(self), self.word_count))

    def __len__(self) -> int:
        return len(self.row_offsets) - 1

    def get_photo_words(self, photo_index: int) -> np.ndarray:
        return self.word_indices[self.row_offsets[photo_index] : self.row_offsets[photo_index + 1]]

    def select_photos(self, photo_indices: np.ndarray) -> "KeywordMatrix":
        return self._from_matrix(self.matrix[photo_indices])

    @cached_property
    def transposed(self) -> "KeywordMatrix":
        """The transpose: for each word, its photos."""
        return self._from_matrix(self.matrix.T.tocsr())

    def to_dense(self) -> np.ndarray:
        return self.matrix.astype(np.float32).toarray()

    def has_entries(self, photo_indices: np.ndarray, word_indices: np.ndarray) -> np.ndarray:
        """Look up the entries at two broadcastable index arrays; bool, of their broadcast shape."""
        photo_indices, word_indices = np.broadcast_arrays(photo_indices, word_indices)
        if not photo_indices.size:  # SciPy returns a sparse array for an empty index.
            return np.zeros(photo_indices.shape, bool)
        return self.matrix[photo_indices.flatten(), word_indices.flatten()].reshape(photo_indices.shape)

    @cached_property
    def photo_indices(self) -> np.ndarray:
        """The photo index of each entry of `word_indices`; shape (entry_count,)."""
        return np.repeat(np.arange(len(self)), np.diff(self.row_offsets))

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of photos that have each word; shape (word_count,)."""
        return np.bincount(self.word_indices, minlength=self.word_count)

    @cached_property
    def entries_by_word(self) -> list[np.ndarray]:
        """For each word, the ascending indices of its entries in `word_indices`."""
        return np.split(np.argsort(self.word_indices, kind="stable"), np.cumsum(self.counts)[:-1])

    @cached_property
    def padded(self) -> np.ndarray:
        """Shape (max_keyword_count, photo_count): each photo's words, padded with `word_count`."""
        table = np.full((np.diff(self.row_offsets).max(), len(self)), self.word_count, np.intp)
        table[
            np.arange(len(self.word_indices)) - self.row_offsets[self.photo_indices], self.photo_indices
        ] = self.word_indices
        return table

    def count_cooccurrences(self, word_index: int) -> np.ndarray:
        """Count each word on a sample of the photos that have `word_index`; int32, shape (word_count,)."""
        if word_index not in self._cooccurrences:
            photo_indices = self.photo_indices[
                self.entries_by_word[word_index][:_MAX_COOCCURRENCE_PHOTO_COUNT]
            ]
            word_indices = np.concatenate(
                [self.word_indices[:0], *map(self.get_photo_words, photo_indices.tolist())]
            )
            self._cooccurrences[word_index] = np.bincount(word_indices, minlength=self.word_count).astype(
                np.int32
            )
        return self._cooccurrences[word_index]

    @cached_property
    def _cooccurrences(self) -> dict[int, np.ndarray]:
        return {}
