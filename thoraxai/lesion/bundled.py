"""Rebuilding the bundled lesion model: `python -m thoraxai.lesion.bundled DATA`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import typer
from torch import nn

from thoraxai.learning.credits import credited
from thoraxai.learning.library import BUNDLED_FOLDER, SUFFIX
from thoraxai.learning.model_file import Model, ModelCard, write_model
from thoraxai.learning.runtime import tensors_from
from thoraxai.learning.trainer import Schedule
from thoraxai.lesion.chests import TeachingChest, read_chests
from thoraxai.lesion.evaluation import generator_for, score_chest, score_nodule, summarise
from thoraxai.lesion.examples import Lesion, Pool
from thoraxai.lesion.halos import LARGEST_CORE_MM, with_halo
from thoraxai.lesion.lidc import RatedNodule, read_nodules, training_data
from thoraxai.lesion.model import LesionModel
from thoraxai.lesion.settings import BUNDLED_MODEL, LesionSettings
from thoraxai.lesion.training import beside_nodule, nodule_example, train_lesion_network

ROUNDS = (Schedule(3000, learning_rate=5e-3), Schedule(7000, learning_rate=4e-3, seed=1))
LARGE_NODULE_MM = 18
THRESHOLD = 0.4


@dataclass(frozen=True)
class Patients:
    """Nodules and whole chests."""

    nodules: Sequence[RatedNodule]
    chests: Sequence[TeachingChest]

    def halves(self) -> tuple["Patients", "Patients"]:
        """Folds 0 and 1, and the rest. A chest goes with its patient's nodules, or by turns."""
        half = {nodule.patient: half_of(nodule) for nodule in self.nodules}
        ordered = sorted(self.chests, key=lambda one: (one.tumour is None, one.patient))
        for turn, chest in enumerate(one for one in ordered if one.patient not in half):
            half[chest.patient] = turn % 2
        first, second = (
            Patients(
                [one for one in self.nodules if half[one.patient] == side],
                [one for one in self.chests if half[one.patient] == side],
            )
            for side in (0, 1)
        )
        return first, second


def half_of(nodule: RatedNodule) -> int:
    """Which half a nodule is in."""
    return int(nodule.fold >= 2)


def held_out_model(work: Path, half: int) -> Path:
    """Where `main` leaves the model that never saw a half."""
    return work / f"without-{half}{SUFFIX}"


def learn(patients: Patients, checkpoint_stem: Path) -> nn.Module:
    """Nodules alone first, then with halos, masses, tumours and empty places in whole chests."""
    settings, chests = LesionSettings(), patients.chests
    nodules = [nodule_example(one) for one in patients.nodules]
    beside = [beside_nodule(one) for one in patients.nodules]
    masses = [Lesion.of(mass.ct, mass.mask) for chest in chests for mass in chest.masses]
    cores = [one for one in patients.nodules if one.diameter_mm < LARGEST_CORE_MM]
    first = [Pool(nodules, 0.88, box_share=0.2), Pool(beside, 0.12)]
    second = [
        Pool(nodules, 0.54, box_share=0.12),
        Pool([with_halo(one, generator_for(one.case)) for one in cores], 0.07, box_share=0.25),
        Pool(
            [one for one in nodules if one.tight_box.extent_mm.max() > LARGE_NODULE_MM], 0.06, 0.12
        ),
        Pool(beside, 0.07),
        Pool(masses, 0.19, box_share=0.95),
        Pool([chest.tumour for chest in chests if chest.tumour], 0.035, box_share=0.45),
        Pool([chest.elsewhere for chest in chests if chest.elsewhere], 0.035),
    ]
    network = None
    for number, (pools, schedule) in enumerate(zip((first, second), ROUNDS, strict=True), 1):
        checkpoint = Path(f"{checkpoint_stem}-round-{number}{SUFFIX}")
        network = train_lesion_network(pools, settings, schedule, checkpoint, network)
    assert network is not None
    return network


def as_model(networks: Sequence[nn.Module], patients: Patients) -> Model:
    """Networks that answer together, with a card that names what they were trained on."""
    card = ModelCard(
        name=BUNDLED_MODEL,
        task="lesion",
        label_meaning=(
            "It learnt nodules from radiologists' outlines, and masses from simulated ones and a "
            "few lung tumours. It has not been validated on thymoma."
        ),
        licence="CC BY-NC 3.0 and 4.0, non-commercial use only",
        training_data=[training_data(patients.nodules), *_credits(patients.chests)],
        settings=asdict(LesionSettings(networks=len(networks))),
        threshold=THRESHOLD,
        suits=(
            "Lung nodules of 3 to 45 mm on slices of up to 2.5 mm, from a click or a box; "
            "anterior mediastinal masses of 15 to 110 mm, from a box."
        ),
        thickest_slice_mm=5,
    )
    return Model(card, tensors_from({f"lesion-{n}": one for n, one in enumerate(networks)}))


def _credits(chests: Sequence[TeachingChest]) -> Iterator[dict[str, object]]:
    for name in dict.fromkeys(chest.collection for chest in chests):
        own = [one for one in chests if one.collection == name]
        series = {one.patient: one.series_uid for one in own}
        yield credited(name, series, [one.digest for one in own])


def main(
    data: Path,
    work: Path = Path("build/training/lesion"),
    out: Path = BUNDLED_FOLDER / f"{BUNDLED_MODEL}{SUFFIX}",
) -> None:
    """Train a network on each half, and score it on the other. Run it again to resume."""
    everyone = Patients(read_nodules(data / "nodules"), read_chests(data / "chest", work))
    halves, scores, networks = everyone.halves(), [], []
    for half, held_out in enumerate(halves):
        networks.append(learn(halves[1 - half], work / f"without-{half}"))
        write_model(held_out_model(work, half), as_model(networks[-1:], halves[1 - half]))
        model = LesionModel(held_out_model(work, half))
        scores += [score for one in held_out.nodules for score in score_nodule(one, model)]
        scores += [score for one in held_out.chests for score in score_chest(one, model)]
    metrics = summarise(scores)
    for name, figures in metrics.items():
        typer.echo("{}: {mean:.3f} ({low:.3f} to {high:.3f}), n = {count}".format(name, **figures))
    final = as_model(networks, everyone)
    method = (
        "Each half of the patients was outlined by a network trained on the other half. Intervals "
        "are 95%, from resampling patients. The shipped model averages the two networks."
    )
    write_model(
        out, replace(final, card=replace(final.card, metrics=metrics, metrics_method=method))
    )


if __name__ == "__main__":
    typer.run(main)
