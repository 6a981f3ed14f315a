"""Stateful test: after any sequence of reviews, undos, writes, renames and external edits, the latest edit
wins, and every painted mask is intact.

Any step can be interrupted by a kill, a full disk or read-only files, and any write replaced by a stale copy.
"""

import itertools
import os
import shutil
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from lxml import etree

from engine.datasets.load import load_dataset
from engine.editing.review import Review
from engine.export.sidecars import remove_predictions, write_sidecars
from engine.io.xmp import qualify_name
from engine.review.log import REVIEW_FILE_NAME
from tests.export.factories import make_annotation, snapshot_directory
from tests.export.fault_injection import make_read_only, simulate_full_disk, simulate_kill
from tests.factories import make_xmp, save_photo

WORDS = ("sky", "heron", "AC/DC")
FLAT, TREE, ITEM = map(qualify_name, ("dc:subject", "lr:hierarchicalSubject", "rdf:li"))
words = st.sampled_from(WORDS)
word_lists = st.lists(words, unique=True)
faults = st.sampled_from(["kill", "torn append", "full disk", "read-only", "read-only review file"])


class ExternalEditor:
    """Edits a sidecar independently of the code under test."""

    def __init__(self, path):
        self.path = path
        self.root = etree.fromstring(path.read_bytes() if path.exists() else make_xmp())
        self.description = next(self.root.iter(qualify_name("rdf:Description")))

    def get_items(self, tag):
        return [item.text for element in self.root.iter(tag) for item in element.iter(ITEM)]

    def add_item(self, tag, text):
        if self.description.find(tag) is None:
            etree.SubElement(etree.SubElement(self.description, tag), qualify_name("rdf:Bag"))
        if text not in self.get_items(tag):
            etree.SubElement(self.description.find(tag)[0], ITEM).text = text

    def remove_item(self, tag, word):
        for item in [item for element in self.root.iter(tag) for item in element.iter(ITEM)]:
            if item.text.split("|")[-1] == word:
                item.getparent().remove(item)

    def get_text(self, name):
        return self.description.findtext(qualify_name(name))

    def set_text(self, name, text):
        element = self.description.find(qualify_name(name))
        (etree.SubElement(self.description, qualify_name(name)) if element is None else element).text = text

    def save_sidecar(self, toolkit):
        self.root.set("{adobe:ns:meta/}xmptk", toolkit)
        self.path.write_bytes(etree.tostring(self.root))


@dataclass
class KeywordEdit:
    word: str
    is_keyword: bool | None  # None if two files disagree and either result is valid.
    is_active: bool = True
    point: tuple | None = None  # The only pixel of the mask that was painted.


@dataclass
class PhotoModel:
    path: Path
    seed: int
    embedded_words: set
    rating: int = 1
    label: str | None = None  # Set in the sidecar.
    quality: int = 90
    edits: list = field(default_factory=list)
    copied_words: set = field(default_factory=set)  # Into the sidecar, by regionlens.
    in_tree: set = field(default_factory=set)  # Added to the hierarchy by the external editor.
    unobserved_words: set = field(
        default_factory=set
    )  # Edited since regionlens last recorded their presence.
    had_sidecar: bool = True  # After the last complete write.
    is_stale: bool = False  # The sidecar may lack a write that regionlens has recorded.
    # (content, copied, in_tree) before each write since a person last edited the sidecar.
    stale_copies: list = field(default_factory=list)

    @property
    def sidecar(self):
        return ExternalEditor(Path(f"{self.path}.xmp"))

    def save_file(self):
        packet = make_xmp(sorted(self.embedded_words), more=f"<xmp:Rating>{self.rating}</xmp:Rating>")
        save_photo(self.path, self.seed, xmp=packet, quality=self.quality)

    def get_expected_presence(self, word):
        return next(
            (
                keyword_edit.is_keyword
                for keyword_edit in reversed(self.edits)
                if keyword_edit.word == word and keyword_edit.is_active
            ),
            False,
        )

    def record_external_edit(self, word, is_keyword):
        self.edits.append(KeywordEdit(word, is_keyword))
        self.unobserved_words.add(word)


class KeywordStateMachine(RuleBasedStateMachine):
    @initialize(initial_keywords=word_lists)
    def create_collection(self, initial_keywords):
        self.directory = Path(tempfile.mkdtemp())
        self.id_counter = itertools.count()
        self.undo_stack, self.redo_stack = [], []
        self.photo_model = self.create_photo_model(self.directory / "a.jpg", initial_keywords)

    def teardown(self):
        shutil.rmtree(getattr(self, "directory", ""), ignore_errors=True)
        # Fallback review files would match the next example's photos, which have the same digests.
        shutil.rmtree(os.environ["XDG_DATA_HOME"], ignore_errors=True)

    def create_photo_model(self, path, initial_keywords):
        photo_model = PhotoModel(
            path,
            next(self.id_counter),
            set(initial_keywords),
            edits=[KeywordEdit(word, True) for word in initial_keywords],
        )
        photo_model.save_file()
        return photo_model

    def inject_fault(self, fault, operation_index=0):
        if fault in ("kill", "torn append"):
            return simulate_kill(self.directory, operation_index, tears_append=fault == "torn append")
        if fault == "full disk":
            return simulate_full_disk(operation_index)
        if fault == "read-only":
            return make_read_only(
                self.directory, self.directory / REVIEW_FILE_NAME, self.photo_model.sidecar.path
            )
        return make_read_only(self.directory / REVIEW_FILE_NAME) if fault else nullcontext()

    @rule(word=words, is_keyword=st.booleans(), has_point=st.booleans(), fault=st.none() | faults)
    def record_decision(self, word, is_keyword, has_point, fault):
        review, point = (
            Review.open(self.dataset),
            (len(self.undo_stack) % 24, 3) if is_keyword and has_point else None,
        )
        mask = point and np.outer(np.arange(16) == point[1], np.arange(24) == point[0])
        with self.inject_fault(fault):
            (review.accept if is_keyword else review.reject)(self.dataset.photos, word, mask=mask)
        if fault in ("torn append", "full disk"):
            return
        self.photo_model.edits.append(keyword_edit := KeywordEdit(word, is_keyword, point=point))
        self.photo_model.unobserved_words.discard(word)
        if word in self.photo_model.embedded_words and not self.photo_model.sidecar.path.exists():
            self.photo_model.unobserved_words.add(
                word
            )  # In a new sidecar it is indistinguishable from a photo manager's copy.
        self.undo_stack, self.redo_stack = [*self.undo_stack, keyword_edit], []

    @rule(is_redo=st.booleans(), fault=st.none() | faults)
    def undo_or_redo(self, is_redo, fault):
        review = Review.open(self.dataset)
        source, target = (self.redo_stack, self.undo_stack) if is_redo else (self.undo_stack, self.redo_stack)
        with self.inject_fault(fault):
            assert (review.redo if is_redo else review.undo)() == bool(source)
        if source and fault not in ("torn append", "full disk"):
            target.append(source.pop())
            target[-1].is_active = is_redo

    @rule(suggested=word_lists)
    def write_suggestions(self, suggested):
        annotations = [make_annotation(photo, suggested) for photo in self.dataset.photos]
        self.run_and_verify_write(lambda **options: write_sidecars(annotations, **options))
        photo_model, sidecar = self.photo_model, self.photo_model.sidecar
        for word in WORDS:
            if photo_model.get_expected_presence(word) is False:
                assert word not in sidecar.get_items(FLAT) + sidecar.get_items(TREE)
            elif photo_model.get_expected_presence(word):
                assert word in sidecar.get_items(FLAT) or word in photo_model.embedded_words
        photo_model.unobserved_words.clear()
        photo_model.had_sidecar = sidecar.path.exists()
        photo_model.is_stale = False
        photo_model.in_tree &= set(sidecar.get_items(TREE))

    @rule()
    def remove_suggestions(self):
        self.run_and_verify_write(lambda **options: remove_predictions(self.dataset.photos, **options))
        sidecar = self.photo_model.sidecar
        assert not [
            item for item in sidecar.get_items(FLAT) + sidecar.get_items(TREE) if "regionlens" in item
        ]

    @rule(suggested=st.none() | word_lists, fault=faults, operation_index=st.integers(0, 2))
    def interrupt_write(self, suggested, fault, operation_index):
        photo_model, photos = self.photo_model, self.dataset.photos
        flat_words = set(photo_model.sidecar.get_items(FLAT))
        self.save_stale_copy()
        with self.inject_fault(fault, operation_index):
            if suggested is None:
                remove_predictions(photos)
            else:
                write_sidecars([make_annotation(photo, suggested) for photo in photos])
        self.update_copied_words(flat_words)
        photo_model.in_tree &= set(photo_model.sidecar.get_items(TREE))
        photo_model.is_stale = True

    @precondition(lambda self: self.photo_model.stale_copies)
    @rule(data=st.data())
    def restore_stale_copy(self, data):
        photo_model = self.photo_model
        content, copied_words, in_tree = data.draw(st.sampled_from(photo_model.stale_copies))
        flat_words = set(photo_model.sidecar.get_items(FLAT))
        photo_model.sidecar.path.write_bytes(content)
        photo_model.unobserved_words |= flat_words ^ set(
            photo_model.sidecar.get_items(FLAT)
        )  # Reverting these is undetectable.
        photo_model.copied_words, photo_model.in_tree, photo_model.is_stale = (
            set(copied_words),
            set(in_tree),
            True,
        )

    def save_stale_copy(self):
        photo_model, path = self.photo_model, self.photo_model.sidecar.path
        if path.exists():
            photo_model.stale_copies.append(
                (path.read_bytes(), set(photo_model.copied_words), set(photo_model.in_tree))
            )

    def update_copied_words(self, previous_flat_words):
        photo_model, flat_words = self.photo_model, set(self.photo_model.sidecar.get_items(FLAT))
        photo_model.copied_words = (
            (photo_model.copied_words | flat_words - previous_flat_words)
            & flat_words
            & photo_model.embedded_words
        )

    def run_and_verify_write(self, command):
        self.save_stale_copy()
        photo_model, before = self.photo_model, snapshot_directory(self.directory)
        flat_words, existed = set(photo_model.sidecar.get_items(FLAT)), photo_model.sidecar.path.exists()
        planned = command(dry_run=True)
        assert snapshot_directory(self.directory) == before
        assert command() == planned
        after = snapshot_directory(self.directory)
        changed = {name for name in {*before, *after} if before.get(name) != after.get(name)}
        assert changed - {REVIEW_FILE_NAME} == {change.path.name for change in planned}
        assert (command(), snapshot_directory(self.directory)) == ([], after)
        self.update_copied_words(flat_words)
        if photo_model.sidecar.path.exists() and not existed:
            assert photo_model.sidecar.get_text("xmp:Rating") == str(photo_model.rating)

    @rule(word=words)
    def edit_embedded_keywords(self, word):
        photo_model = self.photo_model
        if word in photo_model.unobserved_words:
            return  # Removing and restoring a word is undetectable.
        photo_model.embedded_words ^= {word}
        photo_model.save_file()
        remains_in_sidecar = (
            word in photo_model.sidecar.get_items(FLAT) + photo_model.sidecar.get_items(TREE)
            and word not in photo_model.copied_words
        )
        photo_model.record_external_edit(
            word, word in photo_model.embedded_words or (None if remains_in_sidecar else False)
        )

    @rule(word=words, in_tree=st.booleans())
    def edit_sidecar_keywords(self, word, in_tree):
        photo_model, sidecar = self.photo_model, self.photo_model.sidecar
        if word in photo_model.unobserved_words or (
            word in photo_model.embedded_words and not sidecar.path.exists()
        ):
            return
        if (
            word in photo_model.embedded_words.difference(sidecar.get_items(FLAT))
            and not photo_model.had_sidecar
        ):
            return  # In a new sidecar it is indistinguishable from a photo manager's copy.
        if word in sidecar.get_items(FLAT):
            for tag in (FLAT, TREE)[: 1 + (in_tree or word in photo_model.in_tree)]:
                sidecar.remove_item(tag, word)
            # A word that a stale sidecar lacks may never have been in it.
            is_ambiguous = (
                photo_model.is_stale or word in photo_model.embedded_words - photo_model.copied_words
            )
            photo_model.record_external_edit(word, None if is_ambiguous else False)
        else:
            for tag in (FLAT, TREE)[: 1 + in_tree]:
                sidecar.add_item(tag, word)
            photo_model.in_tree |= {word} if in_tree else set()
            photo_model.record_external_edit(word, True)
        sidecar.save_sidecar("Image::ExifTool 12.57")
        photo_model.stale_copies.clear()

    @rule(label=st.sampled_from(["Red", "Green"]))
    def save_in_photo_manager(self, label):
        sidecar = self.photo_model.sidecar
        for branch in sidecar.get_items(TREE):
            for part in branch.split("|") if "|" in branch else ():
                sidecar.add_item(FLAT, part)
        self.photo_model.label = label
        sidecar.set_text("xmp:Label", label)
        sidecar.save_sidecar("XMP Core 4.4.0-Exiv2")
        self.photo_model.stale_copies.clear()

    @rule(rating=st.integers(1, 5))
    def set_rating(self, rating):
        self.photo_model.rating = rating
        self.photo_model.save_file()

    @rule()
    def rename_photo(self):
        photo_model, sidecar = self.photo_model, self.photo_model.sidecar.path
        photo_model.path = photo_model.path.rename(self.directory / f"{next(self.id_counter)}.jpg")
        if sidecar.exists():
            sidecar.rename(f"{photo_model.path}.xmp")

    @rule(initial_keywords=word_lists)
    def replace_photo(self, initial_keywords):
        if self.undo_stack:
            self.photo_model.sidecar.path.unlink(missing_ok=True)
            self.photo_model = self.create_photo_model(self.photo_model.path, initial_keywords)

    @invariant()
    def check_keywords_match_latest_edits(self):
        self.dataset = load_dataset(self.directory)
        (photo,) = self.dataset.photos
        expected = {word: self.photo_model.get_expected_presence(word) for word in WORDS}
        assert {word for word in WORDS if expected[word]} <= set(photo.keywords)
        assert set(photo.keywords) <= {word for word in WORDS if expected[word] is not False}
        assert self.photo_model.sidecar.get_text("xmp:Label") == self.photo_model.label
        points = [
            (keyword_edit.word, keyword_edit.point)
            for keyword_edit in self.photo_model.edits
            if keyword_edit.point and keyword_edit.is_active
        ]
        painted_pixels = [
            (edit.word, tuple(pixel))
            for edit in photo.edits.edits
            for pixel in np.argwhere(edit.mask.to_array().T)
        ]
        assert painted_pixels == points


TestKeywordStateMachine = KeywordStateMachine.TestCase
TestKeywordStateMachine.settings = settings(max_examples=25, stateful_step_count=30)
