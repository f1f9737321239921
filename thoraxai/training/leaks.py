"""Keeping what a model learnt from apart from what it is tested on."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from thoraxai.cohort.folder import PSEUDONYM
from thoraxai.cohort.scans import dicom_patient_id
from thoraxai.cohort.storage import Json, digest
from thoraxai.errors import RefusalError
from thoraxai.imaging.volume import Array
from thoraxai.learning.site import set_site_setting, site_settings
from thoraxai.training.plan import Candidate
from thoraxai.training.samples import Sample

SALT_SETTING = "patient_salt"
OTHER_CASES = "Evaluate it on other patients, or leave the model out to cross-validate."


class Trained(Protocol):
    """A model's card, or starting weights that carry its entries."""

    @property
    def name(self) -> str:
        """For messages."""

    @property
    def training_data(self) -> list[Json]:
        """As in a card."""


def assign_folds(samples: Sequence[Sample], folds: int) -> Array:
    """Each sample's fold. A patient is in one only, and each class is dealt out evenly."""
    strata = defaultdict(set)
    for sample in samples:
        strata[sample.candidate.patient].add((sample.size == 0, sample.candidate.label))
    # Not by pseudonym, whose salt would give a copy of the cohort other folds.
    patients = np.random.default_rng(0).permutation(list(strata)).tolist()
    dealt = sorted(patients, key=lambda patient: sorted(strata[patient]))
    fold_of = {patient: turn % folds for turn, patient in enumerate(dealt)}
    assigned = np.array([fold_of[sample.candidate.patient] for sample in samples])
    labels = np.array([sample.candidate.label for sample in samples])
    has_finding = np.array([sample.size > 0 for sample in samples])
    if any(set(labels[has_finding & (assigned == fold)]) != set(labels) for fold in range(folds)):
        raise RefusalError(f"There are too few patients for {folds} folds. Use fewer.")
    return assigned


def patient_marks(candidate: Candidate) -> set[str]:
    """Salted hashes by which this cohort, and any other at this site, knows the patient again.

    Neither salt is in a card, so a model that is shared tells nobody who was in it.
    """
    if not (patient_id := _own_id(candidate)):
        return {candidate.patient}
    if SALT_SETTING not in site_settings():
        set_site_setting(SALT_SETTING, secrets.token_hex(16))
    return {candidate.patient, f"patient-{digest(site_settings()[SALT_SETTING], patient_id)}"}


def cohort_entry(samples: Sequence[Sample]) -> Json:
    """What a card keeps of its training cases, by which they are known again."""
    return {
        "collection": "This site's cohort",
        "cases": len(samples),
        "patients": sorted({mark for one in samples for mark in patient_marks(one.candidate)}),
        "scan_digests": sorted({one.scan_digest for one in samples}),
    }


def patients_seen(card: Trained, candidates: Sequence[Candidate]) -> list[bool]:
    """For each, whether the model was trained on the patient. No scan is read."""
    marks, public_ids = _listed(card, "patients"), _listed(card, "series")
    return [
        bool(marks and marks & patient_marks(one))
        or bool(public_ids and public_ids & {one.case.id, _own_id(one)})
        for one in candidates
    ]


def samples_seen(card: Trained, samples: Sequence[Sample]) -> list[bool]:
    """For each, whether the model was trained on the patient or, under any name, on the scan."""
    digests = _listed(card, "scan_digests")
    by_patient = patients_seen(card, [sample.candidate for sample in samples])
    return [
        seen or one.scan_digest in digests for one, seen in zip(samples, by_patient, strict=True)
    ]


def refuse_seen(card: Trained, seen: Sequence[bool], remedy: str) -> None:
    """Refuse to test on cases that a model was trained on."""
    if any(seen):
        raise RefusalError(
            f"{card.name} was trained on the scans or patients of {sum(seen)} of these cases, so "
            f"they would be on both sides of the split. {remedy}"
        )


def _listed(card: Trained, key: str) -> set[str]:
    return {name for entry in card.training_data for name in entry.get(key, ())}


def _own_id(candidate: Candidate) -> str | None:
    """The hospital's id, which for DICOM the cohort stores only as its own pseudonym."""
    given = candidate.case.patient_id
    return dicom_patient_id(candidate.case) if PSEUDONYM.fullmatch(given or "") else given
