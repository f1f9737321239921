"""What a column holds: measurements, categories, or nothing that can be compared."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from thoraxai.cohort.sheets import HEADERS, IDENTIFYING_HEADER
from thoraxai.cohort.vocabulary import CLINICAL_TERMS, YES_OR_NO, ClinicalValue, Terms, plain
from thoraxai.imaging.volume import Array

MOST_CATEGORIES = 10
MOST_CODES = 5
LONGEST_CATEGORY = 50
SHORTEST_ID_DIGITS = 6

ROLES = Terms(HEADERS)
NOTE_HEADER = re.compile(r"(note|comment|remark)s?$")
DATE_HEADER = re.compile(r"(?<![a-z])date(?![a-z])", re.IGNORECASE)
DATE = re.compile(r"\d{1,4}([-./])\w{1,3}\1\d{2,4}")
NUMBER_WITH_TEXT = re.compile(r"[<>≤≥~= ]*[-+]?\d")
LISTED_FIRST = (
    *("no", "none", "never", "absent", "negative", "-", "normal", "control", "benign", "non-"),
    *("former", "smooth", "homogeneous", "round", "oval", "lobulated", "low", "mild", "moderate"),
)
UNITS = {"hu": "HU", "ml": "mL", "mm": "mm", "percent": "%"}
TITLES = {"age": "Age (years)", "who_type": "WHO type"}


class Kind(StrEnum):
    """How a column is compared."""

    CONTINUOUS = "continuous"
    CATEGORICAL = "categorical"


class UnusableError(Exception):
    """A variable that is left out, with the reason. The analysis goes on without it."""


@dataclass(frozen=True, eq=False)
class Variable:
    """A value for each patient: a measurement, or an index into `levels`. NaN is missing."""

    name: str
    values: Array
    levels: tuple[str, ...] = ()

    def of(self, patients: Array) -> "Variable":
        """The variable for some of the patients."""
        return replace(self, values=self.values[patients])

    def counts(self, outcome: Array) -> Array:
        """Patients by level, then by group."""
        at_level = self.values == np.arange(len(self.levels))[:, None]
        return np.stack([at_level[:, ~outcome].sum(1), at_level[:, outcome].sum(1)], axis=1)


def title_of(name: str) -> str:
    """A column's name for a table: `enhancement_hu` is "Enhancement (HU)"."""
    stem, _, unit = name.rpartition("_")
    title = (f"{stem} ({UNITS[unit]})" if stem and unit in UNITS else name).replace("_", " ")
    return TITLES.get(name) or (title[0].upper() + title[1:] if name.islower() else title)


def check_title(name: str) -> None:
    """Leave out a column that its title shows to be no variable."""
    if name == "basis":
        raise UnusableError("it follows from the diagnosis")
    if name in ("case", "patient", "image", "mask", "series") or IDENTIFYING_HEADER.search(
        plain(name)
    ):
        raise UnusableError("its title suggests an identifier")
    if DATE_HEADER.search(name):  # Its cells may be Excel's day numbers.
        raise UnusableError("it holds dates")
    if NOTE_HEADER.search(plain(name)):
        raise UnusableError("its title suggests free text")


def variable_of(
    name: str, cells: Mapping[str, ClinicalValue | None], kind: Kind | None
) -> Variable:
    """The variable in a column, whose cells are keyed by a place that a message may name."""
    filled = {place: cell for place, cell in cells.items() if cell is not None}
    if not filled:
        raise UnusableError("it is empty")
    numbers = [cell for cell in filled.values() if not isinstance(cell, str)]
    texts = {place: cell for place, cell in filled.items() if isinstance(cell, str)}
    if kind is Kind.CONTINUOUS or (kind is None and not _are_codes(name, numbers)):
        if texts:
            raise UnusableError(
                f"it mixes numbers with text, first in {next(iter(texts))}. "
                "Write a number there, or leave the cell empty"
            )
        if len(set(numbers)) == 1:
            raise UnusableError("every patient has the same value")
        if kind is None and name != "age" and _are_ids(numbers):
            raise UnusableError("its numbers look like identifiers. If not, give --continuous")
        return Variable(name, np.array(list(cells.values()), float))
    labels = category_labels(filled.values(), CLINICAL_TERMS.get(name))
    levels = in_order(labels.values())
    if kind is None:
        _check_categories(levels, len(filled))
    if len(levels) == 1:
        blanks = "" if len(filled) == len(cells) else ", and a blank is never read as 'no'"
        raise UnusableError(f"it has only one value{blanks}")
    codes = [None if cell is None else levels.index(labels[cell]) for cell in cells.values()]
    return Variable(name, np.array(codes, float), levels)


def category_labels(
    cells: Iterable[ClinicalValue], terms: Terms | None = None
) -> dict[ClinicalValue, str]:
    """The category of each distinct cell. Spellings of one category get the same label."""
    counted = Counter(cells)
    texts = {
        cell: unicodedata.normalize("NFC", cell) if isinstance(cell, str) else f"{cell:.15g}"
        for cell in counted
    }
    has_words = any(isinstance(cell, str) for cell in counted)
    if terms is None and has_words and all(map(YES_OR_NO.find, texts.values())):
        terms = YES_OR_NO
    # Codes such as 0, 1, 2 are a site's own, unless all of them are known.
    if terms and (has_words or all(map(terms.find, texts.values()))):
        texts = {cell: terms.find(text) or text for cell, text in texts.items()}
    if "ever" in texts.values() and terms is CLINICAL_TERMS["smoking"]:
        overlapping = dict.fromkeys(("former", "current"), "ever")
        texts = {cell: overlapping.get(text, text) for cell, text in texts.items()}
    commonest: dict[str, str] = {}
    return {
        cell: commonest.setdefault(texts[cell].casefold(), texts[cell])
        for cell, _ in counted.most_common()
    }


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """The distinct labels: the usual baselines, then by alphabet with 2 before 10."""

    def key(label: str) -> tuple[int, str]:
        word = re.sub("^non-.*", "non-", label.casefold())
        rank = LISTED_FIRST.index(word) if word in LISTED_FIRST else len(LISTED_FIRST)
        return rank, re.sub(r"\d+", lambda digits: digits[0].zfill(20), label.casefold())

    return tuple(sorted(set(labels), key=key))


def may_be_shown(levels: tuple[str, ...], cell_count: int) -> bool:
    """Whether values are known words, or shared and short enough to identify nobody."""
    if all(any(terms.find(level) for terms in CLINICAL_TERMS.values()) for level in levels):
        return True
    few = len(levels) <= min(MOST_CATEGORIES, max(cell_count / 2, 1))
    return few and max(map(len, levels)) <= LONGEST_CATEGORY


def _are_codes(name: str, numbers: list[float]) -> bool:
    distinct = set(numbers)
    if name == "age":
        return not distinct
    return len(distinct) <= MOST_CODES and distinct <= set(range(10))


def _are_ids(numbers: list[float]) -> bool:
    """Whether they are a running number, or long and unrounded like record numbers."""
    values = np.array(numbers)
    if len(set(numbers)) < len(numbers) or (values % 1).any():
        return False
    if values.min() >= 10 ** (SHORTEST_ID_DIGITS - 1):
        return bool(np.ptp(np.log10(values).astype(int)) == 0 and (values % 10).any())
    return bool(np.mean(np.diff(np.sort(values)) == 1) > 0.7)


def _check_categories(levels: tuple[str, ...], cell_count: int) -> None:
    if any(map(DATE.match, levels)):
        raise UnusableError("it holds dates")
    if may_be_shown(levels, cell_count):
        return
    if all(map(NUMBER_WITH_TEXT.match, levels)):
        raise UnusableError("its cells are not plain numbers. Put any unit in the title")
    raise UnusableError(
        f"its {len(levels)} different values look like identifiers or free text. "
        "If not, give --categorical"
    )
