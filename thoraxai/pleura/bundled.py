"""Rebuilding the bundled model: `python -m thoraxai.pleura.bundled FOLDER...`, or `make models`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import typer

from thoraxai.imaging.volume import Array
from thoraxai.learning.credits import credited
from thoraxai.learning.devices import choose_device
from thoraxai.learning.library import BUNDLED_FOLDER, SUFFIX
from thoraxai.learning.model_file import Model, ModelCard, write_model
from thoraxai.learning.runtime import tensors_from
from thoraxai.learning.trainer import Schedule
from thoraxai.pleura.dataset import LabelledScan, read_dataset, split, trusted
from thoraxai.pleura.evaluation import CaseScore, score_scan, summarise, table_lines
from thoraxai.pleura.examples import Source
from thoraxai.pleura.model import PleuraModel
from thoraxai.pleura.settings import BUNDLED_MODEL, CascadeSettings
from thoraxai.pleura.training import Recipe, train_cascade

FOLDS = 3
THRESHOLD = 0.4
ROUNDS = (
    Recipe(),
    Recipe(
        coarse=Schedule(steps=400, learning_rate=1.5e-3, seed=1),
        fine=Schedule(steps=700, learning_rate=1.5e-3, seed=1),
        shares={**Recipe().shares, Source.FATTY_LIVER: 0.3},
    ),
)
"""The networks learn what fluid looks like, and then that a fatty liver is not it."""
LATER_ROUND_SHARE = 0.6
"""Taken whole, the second round's weights mistake the middle of a massive effusion for liver."""


def train_model(
    scans: Sequence[LabelledScan], rounds: Sequence[Recipe], work_folder: Path
) -> Model:
    """A cascade trained on these scans, with a card that names them."""
    scans, settings = sorted(scans, key=lambda scan: scan.case), CascadeSettings()
    chests, networks = [scan.chest for scan in scans], None
    tensors: dict[str, Array] = {}
    for recipe in rounds:
        networks = train_cascade(
            chests,
            settings,
            recipe,
            work_folder=work_folder,
            device=choose_device(),
            start_from=networks,
        )
        tensors = {
            name: _blend(tensors.get(name, new), new)
            for name, new in tensors_from(networks).items()
        }
    card = ModelCard(
        name=BUNDLED_MODEL,
        task="pleura",
        label_meaning=(
            "It learnt pleural fluid from PleThora's outlines and from simulated effusions. "
            "Its chests without fluid are model-labelled."
        ),
        licence="CC BY-NC 3.0, non-commercial use only",
        training_data=[
            credited(name, {one.case: one.series_uid for one in scans if one.collection == name})
            for name in dict.fromkeys(scan.collection for scan in scans)
        ],
        settings=asdict(settings),
        threshold=THRESHOLD,
        suits=(
            "Adult chest CT, with or without contrast. Its real effusions are free-flowing, "
            "supine, under 800 mL and from one centre; larger, loculated and prone ones were "
            "only simulated."
        ),
        thickest_slice_mm=8,
    )
    return Model(card, tensors)


def _blend(earlier: Array, later: Array) -> Array:
    return np.asarray(earlier + LATER_ROUND_SHARE * (later - earlier), later.dtype)


def cross_validate(
    scans: Sequence[LabelledScan], rounds: Sequence[Recipe], folds: int, work_folder: Path
) -> Iterator[CaseScore]:
    """Score every scan with a cascade that never saw it, not even as a transplant."""
    for training, held_out in split(scans, folds):
        model = PleuraModel(train_model(training, rounds, work_folder))
        yield from (score_scan(scan, model) for scan in held_out)


def main(
    folders: list[Path],
    work: Path = Path("build/training"),
    out: Path = BUNDLED_FOLDER / f"{BUNDLED_MODEL}{SUFFIX}",
) -> None:
    """Cross-validate, then train on everything. Run it again to resume."""
    scans = read_dataset(folders)
    scores = list(cross_validate(scans, ROUNDS, FOLDS, work))
    typer.echo("\n".join(table_lines(scores)))
    model = train_model(trusted(scans), ROUNDS, work)
    method = (
        f"{FOLDS}-fold cross-validation by patient, with 95% bootstrap intervals. These are "
        "development figures: the recipe and the threshold were tuned on the same scans."
    )
    card = replace(model.card, metrics=summarise(scores), metrics_method=method)
    write_model(out, replace(model, card=card))


if __name__ == "__main__":
    typer.run(main)
