"""Rows of named numbers, in which clinical values stand beside the radiomic features."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from thoraxai.errors import RefusalError

CATEGORY_MARK = " = "


def vectorise(record: Mapping[str, Any]) -> dict[str, float]:
    """One case's clinical values as numbers, to be merged into its row of features.

    Text becomes a column of its own, and a blank is left out, so that it is never read as a "no".

    Example:
        >>> vectorise({"age": "63", "smoking": "Former", "emphysema": ""})
        {'age': 63.0, 'smoking = former': 1.0}
    """
    row = {}
    for column, value in record.items():
        if value is None or not str(value).strip():
            continue
        try:
            number = float(value)
        except (TypeError, ValueError):
            row[f"{column}{CATEGORY_MARK}{' '.join(str(value).casefold().split())}"] = 1.0
        else:
            if math.isfinite(number):
                row[column] = number
    return row


def categories_in(names: Iterable[str]) -> dict[str, list[str]]:
    """For each column of text among `names`, the values that it takes."""
    found: dict[str, list[str]] = {}
    for name in names:
        column, mark, category = name.partition(CATEGORY_MARK)
        if mark:
            found.setdefault(column, []).append(category)
    return found


def value_of(row: Mapping[str, float], name: str, categories: Mapping[str, list[str]]) -> float:
    """A row's number for `name`. Having one category of a column means 0 for the others.

    Raises:
        RefusalError: If the row has no value for the column, or one that is not in `categories`.
    """
    value = row.get(name)
    if value is not None and math.isfinite(value):
        return float(value)
    column, mark, _ = name.partition(CATEGORY_MARK)
    if not mark:
        raise RefusalError(f"The radiomics model needs a number for '{column}'. Fill it in.")
    if any(row.get(f"{column}{mark}{category}") == 1 for category in categories[column]):
        return 0.0
    raise RefusalError(
        f"The radiomics model needs '{column}' to be one of: {', '.join(categories[column])}."
    )
