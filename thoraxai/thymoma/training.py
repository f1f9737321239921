"""Training one stage network, as the paper did."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from thoraxai.errors import RefusalError
from thoraxai.imaging.volume import Array
from thoraxai.learning.claims import Truth
from thoraxai.learning.devices import choose_device, to_array, to_tensor
from thoraxai.learning.model_file import Model, ModelCard
from thoraxai.learning.runtime import tensors_from
from thoraxai.learning.trainer import SgdSchedule, train
from thoraxai.thymoma.cube import in_cube
from thoraxai.thymoma.dataset import Dataset, Example
from thoraxai.thymoma.model import StageModel
from thoraxai.thymoma.network import StageNetwork
from thoraxai.thymoma.settings import (
    LEARNING_RATE,
    NETWORK,
    PAPER_BATCH,
    PAPER_STEPS,
    Roi,
    StageSettings,
)
from thoraxai.thymoma.transfer import Start

THRESHOLD = 0.5
CROP_SHARE = 0.08
"""The most that a random crop takes from each side of an ROI."""
FEWEST_PATIENTS = 10
"""Of each stage."""
SCORED_VOXELS = 2**21
"""In one batch."""
PHANTOM_MEANING = (
    "A demonstration. It learnt a capsule breach that was planted in generated chests, and says "
    "nothing of patients."
)


@dataclass(frozen=True)
class Recipe:
    """How a network is trained: by default the paper's 720 steps of 16, from random weights."""

    schedule: SgdSchedule = field(default=SgdSchedule(PAPER_STEPS, LEARNING_RATE))
    batch: int = PAPER_BATCH
    start: Start | None = None

    def __post_init__(self) -> None:
        schedule = self.schedule
        if schedule.steps < 1 or self.batch < 2 or not 0 < schedule.learning_rate < 10:
            raise RefusalError(
                "Give at least 1 step, a batch of 2, and a learning rate between 0 and 10."
            )
        if not 0 <= schedule.seed < 2**32:
            raise RefusalError("The seed must be from 0 to 4294967295.")


def check_dataset(dataset: Dataset, fewest_patients: int = FEWEST_PATIENTS) -> None:
    """Refuse too few patients of either stage, and phantoms among patients."""
    one, two = (
        len({example.patient for example in dataset.examples if example.label == label})
        for label in (0, 1)
    )
    if min(one, two) < fewest_patients:
        reasons = "".join(
            f" {len(names)} left out: {why}." for why, names in dataset.left_out.items()
        )
        raise RefusalError(
            f"Training needs at least {fewest_patients} patients of each stage, and there are "
            f"{one} of stage I and {two} of stage II.{reasons}"
        )
    if len({_is_phantom(example) for example in dataset.examples}) > 1:
        raise RefusalError("The cohort mixes phantoms with other scans. Keep them apart.")


def train_stage_model(
    dataset: Dataset,
    roi: Roi,
    recipe: Recipe,
    *,
    name: str,
    work_folder: Path,
    device: str = "auto",
) -> Model:
    """Train on every example. The same call resumes from its checkpoint, and no other does."""
    check_dataset(dataset, fewest_patients=1)
    settings = replace(dataset.settings, roi=roi)
    values = [example.cutouts[roi].values for example in dataset.examples]
    labels = np.array([example.label for example in dataset.examples], np.float32)
    checkpoint = checkpoint_path(dataset, roi, recipe, name, work_folder)
    network = train_stage_network(
        values, labels, settings, recipe, choose_device(device), checkpoint
    )
    return Model(_card(name, dataset, settings, recipe), tensors_from({NETWORK: network}))


def checkpoint_path(
    dataset: Dataset, roi: Roi, recipe: Recipe, name: str, work_folder: Path
) -> Path:
    """It differs with anything that would change the weights."""
    settings = replace(dataset.settings, roi=roi)
    values = [example.cutouts[roi].values for example in dataset.examples]
    labels = np.array([example.label for example in dataset.examples], np.float32)
    start = recipe.start.tensors if recipe.start else {}
    digest = hashlib.sha256(repr((settings, recipe.schedule, recipe.batch)).encode())
    for array in (*values, labels, *(to_array(one.contiguous()) for one in start.values())):
        digest.update(f"{array.shape}".encode() + array.tobytes())
    return work_folder / digest.hexdigest()[:16] / f"{name}.safetensors"


def train_stage_network(
    values: Sequence[Array],
    labels: Array,
    settings: StageSettings,
    recipe: Recipe,
    device: torch.device,
    checkpoint: Path,
) -> nn.Module:
    """Train on cutouts, of which one batch at a time is read, going on from `checkpoint`."""

    def build() -> StageNetwork:
        network = StageNetwork(settings)
        network.load_state_dict(recipe.start.tensors if recipe.start else {}, strict=False)
        return network

    batches = partial(draw_batch, values, labels, settings.cube, recipe.batch)
    loss = functional.binary_cross_entropy_with_logits
    return train(build, batches, loss, recipe.schedule, device=device, checkpoint=checkpoint)


def draw_batch(
    values: Sequence[Array],
    labels: Array,
    cube: tuple[int, ...],
    size: int,
    rng: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    """ROIs that are cropped, mirrored and placed in the cube at random, and their labels."""
    chosen = rng.choice(len(values), size, replace=len(values) < size)
    cubes = []
    for roi in (values[index] for index in chosen):
        starts, cuts = np.round(rng.uniform(0, CROP_SHARE, (2, 3)) * roi.shape).astype(int)
        cropped = roi[tuple(map(slice, starts, roi.shape - cuts))]
        mirrored = np.flip(cropped, tuple(np.flatnonzero(rng.random(3) < 0.5)))
        cubes.append(in_cube(mirrored, cube, rng.random(3)))
    return to_tensor(np.stack(cubes)[:, None]), to_tensor(labels[chosen])


def score_examples(model: StageModel, examples: Sequence[Example]) -> Array:
    """The network's output for each, centred in the cube as in `analyse_thymoma`."""
    roi, cube = model.settings.roi, model.settings.cube
    size = max(SCORED_VOXELS // int(np.prod(cube)), 1)
    return np.concatenate(
        [
            model.scores(np.stack([in_cube(one.cutouts[roi].values, cube) for one in batch]))
            for first in range(0, len(examples), size)
            for batch in [examples[first : first + size]]
        ]
    )


def _is_phantom(example: Example) -> bool:
    return any(cutout.from_phantom for cutout in example.cutouts.values())


def _card(name: str, dataset: Dataset, settings: StageSettings, recipe: Recipe) -> ModelCard:
    label_meaning, licence = dataset.label_meaning, dataset.licence
    # Whatever a sheet calls their stage, phantoms can only teach a demonstration.
    if settings.truth is Truth.PATHOLOGY and _is_phantom(dataset.examples[0]):
        settings, label_meaning = replace(settings, truth=Truth.PHANTOM), PHANTOM_MEANING
    patients = dataset.source.get("patients") or sorted({one.patient for one in dataset.examples})
    data = [{**dataset.source, "patients": patients}]
    if recipe.start:
        data += [{**entry, "through": recipe.start.name} for entry in recipe.start.training_data]
        licence += f"; as it started from {recipe.start.name}, also {recipe.start.licence}"
    suits = {
        Truth.PATHOLOGY: f"A suspected thymoma on enhanced CT, given as a {settings.roi}.",
        Truth.PHANTOM: f"Only ThoraxAI's own thymoma phantoms, given as a {settings.roi}.",
        Truth.STAND_IN: "No scan: it is a check of the method, and never gives a stage.",
    }
    return ModelCard(
        name=name,
        task="thymoma",
        label_meaning=label_meaning,
        licence=licence,
        training_data=data,
        settings=asdict(settings),
        threshold=THRESHOLD,
        suits=suits[settings.truth],
        thickest_slice_mm=round(max(one.slice_mm for one in dataset.examples), 2),
    )
