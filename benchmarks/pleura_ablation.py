"""What each kind of training data adds: `python -m benchmarks.pleura_ablation FOLDER [MORE...]`.

Each row adds one thing to the row above. All rows use one split by patient of FOLDER and a short
schedule. The last adds the scans of the further folders to the training side.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from thoraxai import PleuraModel, analyse_pleura
from thoraxai.learning.metrics import score_outline
from thoraxai.learning.trainer import Schedule
from thoraxai.pleura.bundled import train_model
from thoraxai.pleura.dataset import LabelledScan, read_dataset, split, trusted
from thoraxai.pleura.evaluation import score_scan
from thoraxai.pleura.examples import Source
from thoraxai.pleura.training import Recipe


def on_simulated(model: PleuraModel, dry: list[LabelledScan]) -> tuple[float, float]:
    """Mean Dice on simulated effusions, and mean false mL among mimics, in unseen chests."""
    dices, false_ml = [], []
    for seed, scan in enumerate(dry):
        ct = scan.chest.ct
        for source in (Source.SIMULATED, Source.MIMICS):
            hu, fluid = scan.chest.variant(source, [], np.random.default_rng(seed))
            result = analyse_pleura(ct.with_voxels(hu), model)
            if source is Source.SIMULATED:
                found = result.segmentation.to_label_image().voxels > 0
                dices.append(score_outline(found, fluid, ct.grid).dice)
            elif not fluid.any():
                false_ml.append(result.right.volume_ml + result.left.volume_ml)
    return float(np.mean(dices)), float(np.mean(false_ml))


def conditions(
    training: list[LabelledScan], more: list[LabelledScan]
) -> Iterator[tuple[str, list[LabelledScan], Recipe]]:
    """A title, the scans and the recipe of each row."""
    shares = {}
    for source, share in Recipe().shares.items():
        shares[source] = share
        recipe = Recipe(Schedule(steps=600), Schedule(steps=700), dict(shares))
        yield source, training, recipe
    if more:
        yield "more chests", training + more, recipe


def main(
    folder: Path,
    more: Annotated[list[Path] | None, typer.Argument()] = None,
    work: Path = Path("build/training"),
) -> None:
    """Print a Markdown row for each condition."""
    training, held_out = split(trusted(read_dataset([folder])), 2)[1]
    dry = [scan for scan in held_out if not scan.has_mask]
    print(f"{len(training)} scans to train on; {len(held_out)} to score, {len(dry)} of them dry")
    for title, scans, recipe in conditions(training, trusted(read_dataset(more or []))):
        model = PleuraModel(train_model(scans, [recipe], work))
        scores = [score_scan(scan, model) for scan in held_out]
        dices = ", ".join(f"{one.case} {one.fine.dice:.2f}" for one in scores if one.true_ml)
        false_ml = [one.found_ml for one in scores if not one.true_ml]
        simulated_dice, mimic_ml = on_simulated(model, dry)
        print(
            f"| {title} | {dices} | {sum(ml >= 10 for ml in false_ml)} | {max(false_ml):.0f} "
            f"| {simulated_dice:.2f} | {mimic_ml:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
