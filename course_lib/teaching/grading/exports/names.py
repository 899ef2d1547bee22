"""Comparing students' names, and finding the name in the name of a file."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import groupby

_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_STROKED_LETTERS = str.maketrans("øłđ\N{LATIN SMALL LETTER DOTLESS I}", "oldi")
_SEPARATOR = r"[\W_]"
# Parts of a file name that describe the assignment or the version, and never the student.
_ASSIGNMENT = (
    r"(?:hw|homework|assignments?|submissions?|submitted|abgaben?|exports?|downloads?|uploads?"
    r"|inbound|course3d|notebooks?|untitled|solutions?|answers?|labs?)(?:[ _-]?\d{1,2})?"
    r"|(?:week|lesson|exercise|sheet|blatt|übung|uebung|aufgabe|pset|problem[ _-]?set|task)"
    r"[ _-]?\d{1,2}|section[ _-]?(?:\d{1,3}|[a-z])"
    r"|20\d\d(?:[._-]\d\d?){1,5}|\d\d?[._-]\d\d?[._-]20\d\d"
)
_VERSION = r"late|final|copy(?: of| ?\d)?|resubmi(?:t|ssion)|fixed|corrected|v\d{1,2}|\(\d{1,3}\)"
# Whole names that are common for a file or a subdirectory, but could be part of a person's name.
_COMMON_NAMES = re.compile(
    r"(old|new|backup|drafts?|src|code|data|work|my work|files?|class|course|students?|all"
    r"|in|input|results?|feedback|index|read ?me|marks|grades|roster|notes|report|template"
    r"|instructions|rubric|manifest|timestamp|slides|(attempt|try|version) ?\d*"
    r"|(first|second|third|last)( attempt| try| version)?)"
)


def split_words(text: str) -> list[str]:
    """Return the case-folded words of `text`. Combining marks belong to their word."""
    characters = unicodedata.normalize("NFC", text).casefold()
    runs = groupby(characters, lambda character: unicodedata.category(character)[0] in "LMN")
    return ["".join(run) for is_word, run in runs if is_word]


def normalize_name(name: str) -> str:
    """Return `name` without differences of case, punctuation or leading zeros."""
    return " ".join(word.lstrip("0") or "0" for word in split_words(name))


def list_spellings(name: str) -> set[str]:
    """Return `name` without spaces and accents, with the family name first or last."""
    words = split_words(name)
    rotations = {"".join(words[index:] + words[:index]) for index in range(len(words))}
    return {
        re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", spelling))
        for rotation in rotations
        for spelling in (rotation.translate(_STROKED_LETTERS), rotation.translate(_UMLAUTS))
    }


class NameParser:
    """Separates the student from the assignment in names such as `hw_2026_10_ada (2)`."""

    def __init__(self, lesson_names: Iterable[str] = ()) -> None:
        lessons = [
            rf"(?:\d\d?{_SEPARATOR}?)?" + f"{_SEPARATOR}?".join(map(re.escape, words))
            for lesson in sorted(lesson_names, key=len, reverse=True)
            if (words := split_words(lesson.lstrip("0123456789")))
        ]
        assignment = "|".join([*lessons, _ASSIGNMENT])
        self._assignment, self._assignment_or_version = (
            re.compile(rf"(?<![^\W_])(?:{pattern})(?![^\W_])", re.I)
            for pattern in (assignment, f"{assignment}|{_VERSION}")
        )

    def extract_student(self, stem: str) -> str:
        """Return the part of `stem` that may name a student, or "" if there is none."""
        stem = unicodedata.normalize("NFC", stem)
        name = _remove_matches(self._assignment_or_version, stem)
        is_copy_number = name != stem and len(name) <= 2 and name.isdigit()
        return "" if is_copy_number or _COMMON_NAMES.fullmatch(normalize_name(name)) else name

    def is_assignment_name(self, stem: str) -> bool:
        """Whether `stem` is only a name such as "Lab 0", "submissions" or a lesson's."""
        return bool(self._assignment.search(stem)) and not self.extract_student(stem)

    def mentions_assignment(self, stem: str) -> bool:
        return bool(self._assignment.search(stem))


def remove_shared_words(names: Iterable[str]) -> dict[str, str]:
    """Map each name to itself without the first and last words that three or more all share."""
    words = {name: re.split(r"([ _-]+)", name) for name in names}
    for end, remainder in ((0, slice(2, None)), (-1, slice(None, -2))):
        while len(words) >= 3 and len({parts[end] for parts in words.values()}) == 1:
            shortened = {name: parts[remainder] for name, parts in words.items()}
            # `student_1` and `team_a` need their first word.
            if any(re.fullmatch(r"\d{0,3}|.", "".join(parts)) for parts in shortened.values()):
                break
            words = shortened
    return {name: "".join(parts) for name, parts in words.items()}


def _remove_matches(pattern: re.Pattern[str], stem: str) -> str:
    parts = pattern.split(stem)
    if len(parts) == 1:
        return stem
    return "_".join(filter(None, (part.strip(" _-.,") for part in parts)))
