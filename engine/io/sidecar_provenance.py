"""The record of what regionlens copied into a sidecar, so that a copy is removed with its original."""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from engine.io import xmp
from engine.io.tags import PREDICTION_BRANCH
from engine.types.vocabulary import normalize_word

if TYPE_CHECKING:
    from lxml.etree import _Element

PROVENANCE_PROPERTY = "regionlens:Copies"
# Replaces the digest if version 0.1 wrote the sidecar, and no other program has saved it since.
UNMODIFIED_0_1_DIGEST = "0.1"
_HASH_SET_FIELDS = ("copied", "shared", "withheld", "promoted")
_REVISION_PATTERN = re.compile(r"(\w+)=(\d{1,8})\b")


class SidecarProvenance(NamedTuple):
    """The state at our last write. Keywords are hashed, so that a removed one leaves no readable trace."""

    digest: str = ""  # Of the photo.
    follows: bool = False  # Whether keywords added to the photo are copied to the sidecar.
    copied: frozenset[str] = frozenset()  # Keywords that are here only because the photo had them.
    shared: frozenset[str] = frozenset()  # The photo's keywords that the sidecar already had.
    withheld: frozenset[str] = frozenset()  # The photo's keywords that the user removed.
    promoted: frozenset[str] = frozenset()  # Words of the flat list that we repeated in the trees.
    fields: dict[str, str] | None = None  # Hashes of the photo's other properties, if we sync them.
    # By keyword hash: the number of the last recorded write that changed that word. It tells a later edit of
    # this sidecar from a copy that never contained the write.
    revisions: dict[str, int] | None = None

    @classmethod
    def from_json(cls, text: str) -> "SidecarProvenance":
        """Parse a record. A corrupt one gives an empty record, so that no keyword is treated as a copy."""
        with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
            if text:
                record = json.loads(text)
                hash_sets = [frozenset(record.get(name, "").split()) for name in _HASH_SET_FIELDS]
                pairs = record["fields"].split() if "fields" in record else None
                fields = None if pairs is None else dict([pair.split("=") for pair in pairs])
                revisions = {
                    keyword_hash: int(revision)
                    for keyword_hash, revision in _REVISION_PATTERN.findall(record.get("revisions", ""))
                }
                digest, follows = str(record["digest"]), bool(record.get("follows"))
                return cls(digest, follows, *hash_sets, fields, revisions or None)  # type: ignore[call-arg, arg-type]
        return cls()

    @staticmethod
    def read_json(rdf: "_Element") -> str:
        is_unmodified = xmp.get_toolkit(rdf) == PREDICTION_BRANCH
        return "".join(xmp.get_property_values(rdf, PROVENANCE_PROPERTY)) or (
            json.dumps({"digest": UNMODIFIED_0_1_DIGEST}) if is_unmodified else ""
        )

    def __str__(self) -> str:
        record: dict[str, Any] = {name: " ".join(sorted(getattr(self, name))) for name in _HASH_SET_FIELDS}
        record = {name: value for name, value in {"follows": self.follows, **record}.items() if value}
        if self.fields is not None:
            record["fields"] = " ".join(sorted(map("=".join, self.fields.items())))
        if self.revisions:
            record["revisions"] = " ".join(
                f"{keyword_hash}={revision}" for keyword_hash, revision in sorted(self.revisions.items())
            )
        return json.dumps({"digest": self.digest, **record}, separators=(",", ":")) if record else ""


@lru_cache(maxsize=2**12)
def hash_text(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=5).hexdigest()


@lru_cache(maxsize=2**16)
def hash_keyword(word: str) -> str:
    return hash_text(normalize_word(word))


def hash_keywords(words: Iterable[str]) -> frozenset[str]:
    return frozenset(map(hash_keyword, words))
