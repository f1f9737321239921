"""Scoring the lesion model with clicks and boxes as a reader would give them."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict

import numpy as np
from scipy import ndimage

from thoraxai.imaging.resampling import resample
from thoraxai.imaging.segments import Label, Segment
from thoraxai.imaging.volume import Mask
from thoraxai.learning.metrics import Estimate
from thoraxai.lesion.chests import TeachingChest
from thoraxai.lesion.examples import Lesion
from thoraxai.lesion.lidc import RatedNodule
from thoraxai.lesion.model import LesionModel
from thoraxai.lesion.outlining import outline_lesion
from thoraxai.lesion.prompts import Prompt
from thoraxai.lesion.training import beside_nodule

LESION = Label(1, "Lesion", (255, 255, 0))
LOOSENESS = (0.0, 0.2)
LEAK_DEPTH_MM = 3.0
LEAK_ML = 0.5
"""A leak is more than this volume, deeper in the heart or a vessel than an edge can be unsure."""

Score = tuple[str, str, float]
"""A measure's name, the patient and a value."""


def generator_for(case: str) -> np.random.Generator:
    """The same draws for a case, whatever else is scored."""
    return np.random.default_rng(zlib.crc32(case.encode()))


def outline_from_click(nodule: RatedNodule, model: LesionModel) -> Segment:
    """The product's outline, for a click anywhere in the deeper half of the nodule's volume."""
    click = Lesion.of(nodule.ct, nodule.mask).click(generator_for(nodule.case), inner_share=0.5)
    return outline_lesion(nodule.ct, click, model, LESION)


def outline_as_reader(nodule: RatedNodule, model: LesionModel) -> Segment:
    """From a click or, where that finds nothing, from a box."""
    segment = outline_from_click(nodule, model)
    if segment.voxel_count == 0:
        box = Lesion.of(nodule.ct, nodule.mask).box(generator_for(nodule.case), LOOSENESS)
        segment = outline_lesion(nodule.ct, box, model, LESION)
    return segment


def score_nodule(nodule: RatedNodule, model: LesionModel) -> Iterator[Score]:
    """Dice from a click and from a box, and whether a click beside it draws anything."""
    rng, truth = generator_for(nodule.case), Lesion.of(nodule.ct, nodule.mask)
    clicked = outline_from_click(nodule, model)
    boxed = outline_lesion(nodule.ct, truth.box(rng, LOOSENESS), model, LESION)
    yield "nodule_click_dice", nodule.patient, dice(clicked, nodule.mask)
    yield "nodule_click_missed", nodule.patient, float(clicked.voxel_count == 0)
    yield "nodule_box_dice", nodule.patient, dice(boxed, nodule.mask)
    point_mm = rng.choice(beside_nodule(nodule).points_ras_mm)
    is_lung = nodule.ct.voxels[tuple(nodule.ct.grid.to_kji(point_mm).round().astype(int))] < -500
    drawn = outline_lesion(nodule.ct, Prompt.click(point_mm), model, LESION).voxel_count
    yield (
        f"{'lung' if is_lung else 'vessel_or_wall'}_click_outlined",
        nodule.patient,
        float(drawn > 0),
    )


def score_chest(chest: TeachingChest, model: LesionModel) -> Iterator[Score]:
    """Dice and leak for each inserted mass, and Dice for a real tumour, from loose boxes."""
    rng = generator_for(chest.patient)
    for mass in chest.masses:
        box = Lesion.of(mass.ct, mass.mask).box(rng, LOOSENESS)
        drawn = outline_lesion(mass.ct, box, model, LESION)
        depth_mm = ndimage.distance_transform_edt(mass.vessels, mass.ct.grid.spacing_mm)
        in_vessels = depth_mm[drawn.box][drawn.mask]
        yield "inserted_mass_dice", chest.patient, dice(drawn, mass.mask)
        yield (
            "inserted_mass_share_in_vessels",
            chest.patient,
            float(np.sum(in_vessels > 0) / max(drawn.voxel_count, 1)),
        )
        leaked_ml = np.sum(in_vessels > LEAK_DEPTH_MM) * mass.ct.grid.voxel_ml
        phase = "enhanced" if chest.is_enhanced else "unenhanced"
        yield f"inserted_mass_leaked_{phase}", chest.patient, float(leaked_ml > LEAK_ML)
    if tumour := chest.tumour:
        truth = resample(tumour.truth, tumour.ct.grid).voxels > 0.5
        for kind, prompt in ("box", tumour.box(rng, LOOSENESS)), ("click", tumour.click(rng, 0.5)):
            drawn = outline_lesion(tumour.ct, prompt, model, LESION)
            yield f"real_tumour_{kind}_dice", chest.patient, dice(drawn, truth)


def dice(segment: Segment, truth: Mask) -> float:
    """An empty outline scores zero."""
    both = np.count_nonzero(truth[segment.box] & segment.mask)
    return float(2 * both / (segment.voxel_count + np.count_nonzero(truth)))


def summarise(scores: Iterable[Score]) -> dict[str, dict[str, float]]:
    """Each measure's mean over lesions, with its interval."""
    grouped = defaultdict(list)
    for measure, patient, value in scores:
        grouped[measure].append((value, patient))
    return {
        measure: asdict(Estimate.of(*zip(*pairs, strict=True))) | {"count": len(pairs)}
        for measure, pairs in grouped.items()
    }
