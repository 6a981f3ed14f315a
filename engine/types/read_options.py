"""The options for reading a dataset, and the error raised when one is needed to resolve an ambiguity."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from engine.utils.errors import RegionlensError
from engine.utils.validation import make_argument_error

SEPARATOR_NAMES = {"space": " ", "tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "bar": "|"}
NO_SEPARATOR = "none"
FROM_DIRECTORIES, FROM_PHOTOS = "folders", "photos"  # For `keywords_from`.


@dataclass(frozen=True)
class ReadOptions:
    """The read options of `load_dataset`. None means that the value is detected from the files."""

    image_column: str | None = None
    keyword_column: str | None = None  # One name, or several joined by commas.
    separator: str | None = None  # Between the keywords in one cell.
    encoding: str | None = None
    photos_in: str | None = None  # The directory that a table's photo names are relative to.
    keywords_from: str | None = None  # "folders", "photos", or a file in the opened directory.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, str) and value):
                raise make_argument_error(name, value, "some text or None")
        if self.encoding:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except (LookupError, ValueError):
                raise RegionlensError(
                    f"There is no encoding called {self.encoding!r}. Try utf-8, cp1250 or cp1251."
                ) from None

    @classmethod
    def from_keywords(cls, options: Mapping[str, Any]) -> "ReadOptions":
        if unknown_names := sorted(options.keys() - OPTION_NAMES):
            raise RegionlensError(
                f"There is no argument `{unknown_names[0]}`. The options are {', '.join(OPTION_NAMES)}."
            )
        return cls(**options)

    def to_keywords(self) -> dict[str, Any]:
        """Return the options that are set, as keyword arguments for `load_dataset`."""
        return {name: value for name, value in vars(self).items() if value is not None}


OPTION_NAMES = tuple(field.name for field in fields(ReadOptions))


class OptionChoice(NamedTuple):
    option: str  # An argument of `load_dataset`.
    value: str
    preview: str  # What would be read.

    @property
    def command_line_text(self) -> str:
        """The option and its value in command-line syntax."""
        is_shell_safe = all(character.isalnum() or character in "._-/," for character in self.value)
        return f"--{self.option.replace('_', '-')} " + (self.value if is_shell_safe else f'"{self.value}"')


class AmbiguousError(RegionlensError):
    """A dataset has several plausible interpretations.

    Attributes:
        question: What is unclear.
        choices: Most likely first. Each has an `option` of `load_dataset`, a `value` for it, and a `preview`
            of what that gives.
    """

    def __init__(self, question: str, choices: Sequence[OptionChoice], likely: int = 12) -> None:
        super().__init__(question, choices, likely)
        self.question, self.choices, self.likely = question, tuple(choices), likely

    def __str__(self) -> str:
        shown_choices = self.choices[: self.likely]
        arguments = [choice.command_line_text for choice in shown_choices]
        width = max(map(len, arguments), default=0)
        lines = [
            f"  {argument:{width}}  {choice.preview}"
            for argument, choice in zip(arguments, shown_choices, strict=True)
        ]
        if other_values := [choice.value for choice in self.choices[self.likely :]]:
            lines.append(f"  or {', '.join(other_values)}")
        return "\n".join([f"{self.question} Choose one:", *lines]) if lines else self.question
