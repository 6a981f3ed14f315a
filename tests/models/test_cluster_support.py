"""Evidence from the patch classifier's training clusters."""

from dataclasses import replace

import numpy as np
import pytest

from engine import Method, Study, load_dataset
from engine.models.learned.cluster_support import ClusterSupport
from engine.training.train import find_trained_space
from engine.types.keyword_matrix import KeywordMatrix


@pytest.fixture(name="study", scope="module")
def create_study():
    demo = load_dataset("demo")
    return Study(demo, find_trained_space(demo, Method()))


def test_contribution_is_weight_times_cosine():
    """Three photos of one word; each has two clusters, which are also its two segments."""
    sign_patterns = np.float32([[1] * 16, [1] * 12 + [-1] * 4, [-1] * 16]) / 4  # Cosines 1, 0.5 and -1.
    support = ClusterSupport.from_clusters(
        sign_patterns[[[0, 2], [2, 1], [2, 0]]],
        np.tile(np.eye(2) / 2, (3, 1, 1)),
        np.array([[1, 9], [9, 4], [1, 9]]),
        np.array([[1, 0.1], [0.1, 0.75], [1, 0]]),
        KeywordMatrix.from_keywords([["a"]] * 3, ["a"]),
        np.array([5, 6, 7]),
    )
    photo_indices, segment_indices, cosines, contributions = support.find_support(sign_patterns[0], 0, -1)
    assert (photo_indices.tolist(), segment_indices.tolist()) == ([6, 5], [1, 0])
    assert (cosines, contributions) == (pytest.approx([0.5, 1]), pytest.approx([1.5, 1]))
    assert support.find_support(sign_patterns[0], 0, 6).photo_indices.tolist() == [5]


@pytest.mark.parametrize("word", ["sky", "fish", "grass", "windmill"])
def test_total_contribution_correlates_with_the_logit(study, word):
    classifier, word_index = study.space.rule.patch_classifier, study.space.vocabulary.index(word)
    descriptors = np.vstack([study.extractor.regions(photo).descriptors for photo in study.dataset.test])
    embeddings = classifier.embed_tokens(descriptors)
    totals = [classifier.support.find_support(vector, word_index, -1).weights.sum() for vector in embeddings]
    logits = embeddings @ classifier.weights[word_index].astype(np.float32)
    assert np.corrcoef(totals, logits)[0, 1] > 0.7


def test_evidence_is_independent_of_exemplars_and_omits_own_photo(study):
    rule = study.space.rule
    exemplars = rule.segment_model.exemplars
    shuffled = replace(exemplars, photo_indices=exemplars.photo_indices[::-1])
    other_rule = replace(rule, segment_model=replace(rule.segment_model, exemplars=shuffled))
    photo = next(photo for photo in study.dataset.training if "fish" in photo.keywords)
    evidence, other_evidence = (
        other_study.place(photo).find_evidence_at(0.5, 0.5, "fish", 0.5, count=99)
        for other_study in (study, study.with_space(replace(study.space, rule=other_rule)))
    )
    assert evidence == other_evidence
    assert sum(entry.share for entry in evidence) == pytest.approx(1)
    assert all("fish" in entry.keywords and entry.name != photo.name for entry in evidence)
