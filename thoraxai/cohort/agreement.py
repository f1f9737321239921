"""How well readers agree with each other and with the model, over the cases they have finished."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations
from statistics import fmean

import numpy as np

from thoraxai.cohort.cases import Case
from thoraxai.cohort.folder import Cohort
from thoraxai.cohort.reader import Reader
from thoraxai.cohort.readings import Reading, Status
from thoraxai.cohort.vocabulary import NO_FINDING
from thoraxai.errors import RefusalError
from thoraxai.imaging.segments import Segmentation
from thoraxai.imaging.volume import Mask


class Origin(StrEnum):
    """How an outline came about, from the most independent of the model to the least."""

    BLIND = "drawn blind"
    MODEL_IN_VIEW = "drawn with the model in view"
    FROM_MODEL = "started from the model's"


@dataclass(frozen=True)
class Overlap:
    """Dice of two outlines of a case, which is None if both are empty."""

    case_id: str
    dice: float | None
    origin: Origin


@dataclass(frozen=True)
class Agreement:
    """A comparison of two readers, or of a reader with the model.

    Attributes:
        reader: A reader's name.
        other: The other reader's, or None for the model.
        overlaps: One for each case that both have outlined.
        calls: Both calls of each case; against the model, whether anything is present.
        blind_calls: In how many of those cases every reader's call was made blind.
    """

    reader: str
    other: str | None
    overlaps: tuple[Overlap, ...]
    calls: tuple[tuple[str, str], ...]
    blind_calls: int

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa of the calls; None where it is undefined."""
        return cohen_kappa(self.calls)

    def mean_dice(self, origin: Origin | None = None) -> float | None:
        """The mean over the cases, or those of one origin, where an outline is not empty."""
        dices = [one.dice for one in self.overlaps if origin in (None, one.origin)]
        defined = [dice for dice in dices if dice is not None]
        return fmean(defined) if defined else None

    def lines(self) -> list[str]:
        """The comparison in words: a title, then kappa, then Dice for each origin."""
        subject = "presence" if self.other is None else "calls"
        if self.kappa is not None:
            kappa = f"{self.kappa:.2f}"
        else:
            kappa = "undefined, as " + ("all are alike" if self.calls else "there are no calls")
        lines = [
            f"{self.reader} and {'the model' if self.other is None else self.other}",
            f"Kappa of {subject}: {kappa} (n = {len(self.calls)}, {self.blind_calls} blind)",
        ]
        counts = Counter(one.origin for one in self.overlaps if one.dice is not None)
        lines += [
            f"Mean Dice, {origin}: {self.mean_dice(origin):.3f} (n = {counts[origin]})"
            for origin in Origin
            if counts[origin]
        ]
        if both_empty := len(self.overlaps) - counts.total():
            lines.append(f"Both outlines empty: n = {both_empty}")
        return lines


@dataclass(frozen=True, eq=False)
class _Opinion:
    call: str | None
    blind: bool
    mask: Mask | None
    origin: Origin


def cohen_kappa(pairs: Sequence[tuple[str, str]]) -> float | None:
    """Unweighted kappa; None without pairs, or if both raters only ever give the same one call."""
    firsts, seconds = Counter(pair[0] for pair in pairs), Counter(pair[1] for pair in pairs)
    total = len(pairs) ** 2
    by_chance = sum(firsts[call] * seconds[call] for call in firsts)
    observed = len(pairs) * sum(first == second for first, second in pairs)
    return (observed - by_chance) / (total - by_chance) if by_chance < total else None


def measure_agreement(cohort: Cohort) -> list[Agreement]:
    """Every pair that has a case in common. What cannot be read is listed in `cohort.problems`."""
    readers = Reader.all_of(cohort)
    names = [reader.name for reader in readers]
    pairs: list[tuple[str, str | None]] = [*combinations(names, 2), *((one, None) for one in names)]
    overlaps: dict[tuple[str, str | None], list[Overlap]] = {pair: [] for pair in pairs}
    calls: dict[tuple[str, str | None], list[tuple[str, str]]] = {pair: [] for pair in pairs}
    blind: Counter[tuple[str, str | None]] = Counter()
    for case in cohort.cases:
        try:
            opinions = dict(_opinions(cohort, readers, case))
        except RefusalError as error:
            cohort.problems.append(f"{case.id} is left out of the agreement. {error}")
            continue
        for pair in filter(lambda pair: opinions.keys() >= set(pair), pairs):
            first, second = opinions[pair[0]], opinions[pair[1]]
            if first.mask is not None and second.mask is not None:
                origin = max(first.origin, second.origin, key=list(Origin).index)
                overlaps[pair].append(Overlap(case.id, _dice(first.mask, second.mask), origin))
            if first.call and second.call:
                own = _presence(first.call != NO_FINDING) if pair[1] is None else first.call
                calls[pair].append((own, second.call))
                blind[pair] += first.blind and second.blind
    return [
        Agreement(*pair, tuple(overlaps[pair]), tuple(calls[pair]), blind[pair])
        for pair in pairs
        if overlaps[pair] or calls[pair]
    ]


def outline_origin(reading: Reading) -> Origin:
    """How the current outline of a reading came about."""
    if reading.outline and reading.outline == reading.blind_outline:
        return Origin.BLIND
    if reading.started_from:
        return Origin.FROM_MODEL
    return Origin.MODEL_IN_VIEW if reading.model_seen else Origin.BLIND


def _opinions(
    cohort: Cohort, readers: list[Reader], case: Case
) -> Iterator[tuple[str | None, _Opinion]]:
    """Those of the readers who have finished the case, and then the model's, on one grid."""
    grid = None
    readings = {reader: reader.reading(case.id) for reader in readers}
    finished = {reader: one for reader, one in readings.items() if one.status is Status.DONE}
    for reader, reading in finished.items():
        call = reading.blind_call or reading.call
        outline, origin = reader.segmentation(case.id, reading, grid, blind=True), Origin.BLIND
        # A finding that was called but not outlined blind is no outline of it.
        if outline is None or not (
            _mask(outline, cohort).any() or (call and call.value == NO_FINDING)
        ):
            outline, origin = reader.segmentation(case.id, reading, grid), outline_origin(reading)
        grid = outline.grid if outline else grid
        mask = _mask(outline, cohort) if outline else None
        yield (
            reader.name,
            _Opinion(call.value if call else None, bool(reading.blind_call), mask, origin),
        )
    prediction = cohort.prediction(case.id) if finished else None
    if prediction:
        mask = _mask(prediction.segmentation(grid), cohort) if grid else None
        yield None, _Opinion(_presence(prediction.found), True, mask, Origin.BLIND)


def _presence(found: bool) -> str:
    return "present" if found else NO_FINDING


def _mask(segmentation: Segmentation, cohort: Cohort) -> Mask:
    mask = np.zeros(segmentation.grid.shape, bool)
    counted = cohort.vocabulary.finding_labels
    for segment in segmentation.segments:
        if counted is None or segment.label.value in counted:
            mask[segment.box] |= segment.mask
    return mask


def _dice(first: Mask, second: Mask) -> float | None:
    drawn = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / drawn) if drawn else None
