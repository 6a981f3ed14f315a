import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from engine.types.keyword_matrix import KeywordMatrix


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=5)), st.randoms())
def test_sparse_operations_match_the_dense_matrix(expected, random):
    pairs = 2 * np.argwhere(expected).tolist()
    random.shuffle(pairs)
    keywords = KeywordMatrix.from_pairs(*np.array(pairs, int).reshape(-1, 2).T, *expected.shape)
    photo_indices, word_indices = np.arange(len(expected))[::-1], np.arange(expected.shape[1])
    assert np.array_equal(keywords.word_indices, np.nonzero(expected)[1])
    assert np.array_equal(keywords.to_dense(), expected)
    assert np.array_equal(keywords.transposed.word_indices, np.nonzero(expected.T)[1])
    assert np.array_equal(keywords.select_photos(photo_indices).word_indices, np.nonzero(expected[::-1])[1])
    assert np.array_equal(keywords.has_entries(photo_indices[:, None], word_indices), expected[::-1])
    for word_index in word_indices:
        counts = expected[expected[:, word_index]].sum(axis=0)
        assert np.array_equal(keywords.count_cooccurrences(word_index), counts)
