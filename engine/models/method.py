"""`Method`: a descriptor, a rule and the segmentation levels. No heavy imports, since `--help` uses it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from engine.regions.descriptors import (
    DEFAULT_DESCRIPTOR,
    DEFAULT_LEVELS,
    get_descriptor,
    get_descriptor_names,
    parse_levels,
    register,
)
from engine.utils.errors import RegionlensError

DESCRIPTORS = get_descriptor_names()  # The built-in descriptors.


class RuleTraits(NamedTuple):
    """The properties of a rule that are available without importing its class from `rule_types`."""

    threshold_name: str
    threshold_description: str
    is_calibrated: bool  # Scores are probabilities that do not depend on the threshold.


RULES = {
    "learned": RuleTraits(
        "confidence threshold",
        "The least confidence at which a word is given. About 80% of words scoring 0.8 are right.",
        is_calibrated=True,
    ),
    "paper": RuleTraits(
        "match threshold t",
        "A training photo counts as a match for a segment when one of its own segments is at least this "
        "similar (a cosine). A segment with no match gets no word.",
        is_calibrated=False,
    ),
}


@dataclass(frozen=True)
class Method:
    """The descriptor, rule and levels with which a space is trained.

    Args:
        descriptor: The segment descriptor, such as "dinov2" or "classic".
        rule: The learning rule: "learned" or "paper".
        levels: The number of segments per photo at each level.
    """

    descriptor: str = DEFAULT_DESCRIPTOR
    rule: str = "learned"
    levels: tuple[int, ...] = DEFAULT_LEVELS

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", parse_levels(self.levels))
        get_descriptor(self.descriptor)
        if not isinstance(self.rule, str) or self.rule not in RULES:
            raise RegionlensError(f"Unknown rule {self.rule!r}: use {' or '.join(RULES)}.")

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the descriptor with the method, so that a worker process can register a custom one."""
        return _restore_method, (get_descriptor(self.descriptor), self.rule, self.levels)

    def __str__(self) -> str:
        return f"{self.descriptor} + {self.rule}"

    @property
    def is_calibrated(self) -> bool:
        return RULES[self.rule].is_calibrated

    @property
    def threshold_name(self) -> str:
        return RULES[self.rule].threshold_name

    @property
    def threshold_description(self) -> str:
        return RULES[self.rule].threshold_description

    def has_same_segmentation(self, other: "Method") -> bool:
        """Check whether both methods segment a photo identically."""
        own_descriptor, other_descriptor = (
            get_descriptor(method.descriptor).parts[0] for method in (self, other)
        )
        return own_descriptor.recipe == other_descriptor.recipe and self.levels == other.levels

    @property
    def supports_zero_shot(self) -> bool:
        """Whether it can learn a word from its meaning, without keyworded photos."""
        return bool(get_descriptor(self.descriptor).text_network and self.is_calibrated)

    @property
    def approaches(self) -> dict[str, tuple[int, ...]]:
        """The levels of each approach, by its name in the paper. The first approach is used to annotate."""
        single_levels: dict[str, tuple[int, ...]] = {f"{level}-Seg": (level,) for level in self.levels}
        return {"Multi-Seg": self.levels, **single_levels} if len(self.levels) > 1 else single_levels


def _restore_method(descriptor: Any, rule: str, levels: tuple[int, ...]) -> Method:
    if descriptor.name not in get_descriptor_names():
        register(descriptor)
    return Method(descriptor.name, rule, levels)
