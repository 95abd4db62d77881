"""Which label a class's folder names, by the rules of pipelines/command/class_names.cpp."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

_SEPARATORS = re.compile(r"[ _/:-]+")
_BETWEEN_DIGITS_OR_AT_AN_END = re.compile(r"^-|-\Z|(?<=[0-9])-(?=[0-9])")


def plain_spelling(name: str) -> str:
    """Separators between words go. At an end or between digits they mean something: B-, 1-2."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold())
    parts = _BETWEEN_DIGITS_OR_AT_AN_END.split(_SEPARATORS.sub("-", folded.strip(" ")))
    return "-".join(part.replace("-", "") for part in parts)


class ClassNames:
    def __init__(self, labels: Sequence[str]) -> None:
        self._exact = {*labels}
        self._whole: dict[str, set[str]] = defaultdict(set)
        self._synonyms: dict[str, set[str]] = defaultdict(set)
        for label in labels:
            self._whole[plain_spelling(label)].add(label)
            for synonym in label.split(", "):
                self._synonyms[plain_spelling(synonym)].add(label)

    def meant_by(self, name: str) -> list[str]:
        """The label spelt exactly so, or else those spelt alike, or else those that list it."""
        plain = plain_spelling(name)
        return (
            [name] if name in self._exact else sorted(self._whole[plain] or self._synonyms[plain])
        )
