from engine import Review, load_dataset
from tests.synthetic_data import write_dataset


def test_set_words_persists_and_respects_undo_and_leave_out(tmp_path):
    directory = write_dataset(tmp_path / "photos", 2)
    review = Review.open(load_dataset(directory))
    review.set_words(["sky", " crane: the bird", "dog"])
    review.set_words(["Sky", "crane: the bird"])
    assert load_dataset(directory).words == ("crane: the bird", "Sky")
    review.undo()
    assert load_dataset(directory).words == ("crane: the bird", "dog", "sky")
    review.leave_out("Crane")
    assert load_dataset(directory).words == ("dog", "sky")
