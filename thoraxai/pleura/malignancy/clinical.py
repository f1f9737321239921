"""The network's logit combined with clinical values, by logistic regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thoraxai.errors import RefusalError
from thoraxai.radiomics.columns import CATEGORY_MARK, categories_in, value_of, vectorise

Record = Mapping[str, Any]
"""One case's values by column: numbers or text. A blank is None, empty or absent."""

FEWEST_CASES = 5
"""Of each diagnosis, with every column filled in."""


@dataclass(frozen=True)
class ClinicalPart:
    """A fitted regression, in the units of the columns, as a model's card holds it.

    Attributes:
        intercept: The logit when all else is zero.
        network_weight: Of the network's logit.
        weights: Of each number, and of each category of a text, named as `vectorise` does.
        ranges: The lowest and highest value that each number had in training.
        cases: How many it was fitted on.
    """

    intercept: float
    network_weight: float
    weights: dict[str, float]
    ranges: dict[str, list[float]]
    cases: int

    @property
    def columns(self) -> dict[str, list[str]]:
        """Each column that it needs, with its categories; a number has none."""
        return {name: [] for name in self.ranges} | categories_in(self.weights)

    def missing(self, record: Record) -> list[str]:
        """Each column that is blank or unusable, with what it may hold."""
        row = vectorise(record)
        return [
            f"{column} ({' or '.join(categories) or 'a number'})"
            for column, categories in self.columns.items()
            if row.keys().isdisjoint(
                [f"{column}{CATEGORY_MARK}{one}" for one in categories] or [column]
            )
        ]

    def logit(self, network_logit: float, record: Record) -> float:
        """The combined logit. Nothing is ever imputed.

        Raises:
            RefusalError: If a value is missing.
        """
        if missing := self.missing(record):
            raise RefusalError(f"It needs: {', '.join(missing)}.")
        row, columns = vectorise(record), self.columns
        terms = (weight * value_of(row, name, columns) for name, weight in self.weights.items())
        return self.intercept + self.network_weight * network_logit + sum(terms)

    def warnings(self, record: Record) -> list[str]:
        """Numbers beyond those of the training cases, which may be in other units."""
        row = vectorise(record)
        return [
            f"{name} is {row[name]:g}; the model has seen {low:g} to {high:g}. Check its unit."
            for name, (low, high) in self.ranges.items()
            if name in row and not low <= row[name] <= high
        ]


def fit_clinical(
    out_of_fold_logits: ArrayLike,
    clinical_rows: Sequence[Record],
    labels: ArrayLike,
    columns: Sequence[str] | None = None,
) -> ClinicalPart:
    """Fit a ridge regression on standardised values, on the cases that have every column.

    Args:
        out_of_fold_logits: Each from a network that never saw that patient. A network's logits on
            its own training cases are too good, and would crowd out the clinical values.
        clinical_rows: A record for each case.
        labels: 1 for malignant, 0 for benign.
        columns: Those to use; by default every one that any case has.

    Raises:
        RefusalError: If a column mixes numbers and text, or too few cases are complete.
    """
    # Slicer has no scikit-learn, and needs none to use the result.
    from sklearn.linear_model import LogisticRegression

    logits, truth = np.asarray(out_of_fold_logits, float), np.asarray(labels, int)
    if not len(logits) == len(clinical_rows) == len(truth):
        raise RefusalError("Give one logit, one clinical row and one label for each case.")
    wanted = columns or sorted({column for record in clinical_rows for column in record})
    if not wanted:
        raise RefusalError("There is no clinical column to combine the network with.")
    rows = [vectorise({one: record.get(one) for one in wanted}) for record in clinical_rows]
    complete = [index for index, row in enumerate(rows) if len(row) == len(set(wanted))]
    benign, malignant = (int(np.sum(truth[complete] == label)) for label in (0, 1))
    if min(benign, malignant) < FEWEST_CASES:
        raise RefusalError(
            f"Only {malignant} malignant and {benign} benign cases have all of "
            f"{', '.join(wanted)}. At least {FEWEST_CASES} of each are needed."
        )
    names = sorted({name for index in complete for name in rows[index]})
    categories = categories_in(names)
    if mixed := [column for column in categories if column in names]:
        raise RefusalError(f"The column '{mixed[0]}' mixes numbers and text. Use one or the other.")

    values = np.array([[value_of(rows[i], name, categories) for name in names] for i in complete])
    design = np.column_stack([logits[complete], values])
    means, scales = design.mean(axis=0), np.where(np.ptp(design, axis=0), design.std(axis=0), 1)
    fit = LogisticRegression(max_iter=1000).fit((design - means) / scales, truth[complete])
    weights = fit.coef_[0] / scales
    return ClinicalPart(
        intercept=float(fit.intercept_[0] - weights @ means),
        network_weight=float(weights[0]),
        weights=dict(zip(names, weights[1:].tolist(), strict=True)),
        ranges={
            name: [float(column.min()), float(column.max())]
            for name, column in zip(names, values.T, strict=True)
            if name in wanted
        },
        cases=len(complete),
    )
