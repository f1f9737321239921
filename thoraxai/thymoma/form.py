"""The paper's reading form, and what the reader must confirm before any stage is given."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from thoraxai.errors import RefusalError

Value = str | bool | float

ENHANCEMENT_RANGE_HU = (-50, 300)
QUARTERS = ("0-25", "26-50", "51-75", "76-100")
YES_OR_NO: Mapping[Value, str] = {True: "Yes", False: "No"}


@dataclass(frozen=True)
class Item:
    """One line of the form.

    Attributes:
        key: Its field of `ReadingForm`, and its key in JSON.
        title: What a reader sees.
        choices: Each stored value with its text. Empty for the enhancement, which is a number.
    """

    key: str
    title: str
    choices: Mapping[Value, str]

    def text(self, value: Value) -> str:
        """A value as a reader sees it."""
        return self.choices[value] if self.choices else f"{value:z.0f} HU"

    def check(self, value: object) -> None:
        """Refuse a value that this item cannot hold."""
        if self.choices:
            # The types are compared because 1 == True.
            if not any(type(value) is type(one) and value == one for one in self.choices):
                allowed = ", ".join(str(choice).lower() for choice in self.choices)
                raise RefusalError(f"{self.title} cannot be {value!r}. Use one of: {allowed}.")
            return
        low, high = ENHANCEMENT_RANGE_HU
        if isinstance(value, bool) or not (isinstance(value, int | float) and low <= value <= high):
            raise RefusalError(
                f"{self.title} cannot be {value!r}. Give the rise over the unenhanced scan, "
                f"from {low} to {high} HU."
            )


def _words(*words: str) -> Mapping[Value, str]:
    return {word: word.capitalize() for word in words}


FINDINGS = (
    Item("shape", "Shape", _words("round", "oval", "lobulated", "irregular")),
    Item("contour", "Contour", _words("smooth", "irregular")),
    Item(
        "cystic_percent",
        "Necrotic or cystic share",
        {quarter: quarter.replace("-", "\N{EN DASH}") + "%" for quarter in QUARTERS},
    ),
    Item("enhancement_hu", "Enhancement", {}),
    Item("homogeneity", "Homogeneity", _words("homogeneous", "heterogeneous")),
    Item("calcification", "Calcification", YES_OR_NO),
    Item("effusion", "Pleural or pericardial effusion", YES_OR_NO),
)
CONFIRMATIONS = (
    Item("suspected_thymoma", "Suspected thymoma", YES_OR_NO),
    Item("enhancing_solid_part", "Enhancing solid part", YES_OR_NO),
    Item("no_invasion_or_spread", "No visible invasion or spread", YES_OR_NO),
)
ITEMS = FINDINGS + CONFIRMATIONS


@dataclass(frozen=True)
class ReadingForm:
    """An answer for each of `ITEMS`. None is a blank, and never a "no"."""

    shape: str | None = None
    contour: str | None = None
    cystic_percent: str | None = None
    enhancement_hu: float | None = None
    homogeneity: str | None = None
    calcification: bool | None = None
    effusion: bool | None = None
    suspected_thymoma: bool | None = None
    enhancing_solid_part: bool | None = None
    no_invasion_or_spread: bool | None = None

    def __post_init__(self) -> None:
        for item in ITEMS:
            if (value := getattr(self, item.key)) is not None:
                item.check(value)

    @staticmethod
    def from_json(entries: Mapping[str, Any]) -> "ReadingForm":
        """Read what `to_json` wrote, and refuse an unknown item or value."""
        keys = [item.key for item in ITEMS]
        if unknown := [key for key in entries if key not in keys]:
            raise RefusalError(f"The form has no item '{unknown[0]}'. It has: {', '.join(keys)}.")
        return ReadingForm(**entries)

    def to_json(self) -> dict[str, Value]:
        """The answers by key, without the blanks."""
        return {key: value for key, value in asdict(self).items() if value is not None}

    def over(self, measured: "ReadingForm") -> "ReadingForm":
        """This form, with its blanks filled from another."""
        return ReadingForm.from_json(measured.to_json() | self.to_json())


BLANK = ReadingForm()
CONFIRMED = ReadingForm.from_json({item.key: True for item in CONFIRMATIONS})
