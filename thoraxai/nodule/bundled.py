"""Rebuilding the bundled nodule model: `python -m thoraxai.nodule.bundled DATA`.

It needs the two held-out lesion models that `thoraxai.lesion.bundled` leaves in its work folder.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
import typer
from scipy import special
from torch import nn

from thoraxai.imaging.volume import Array
from thoraxai.learning.devices import choose_device, to_array, to_tensor
from thoraxai.learning.discrimination import fit_logistic
from thoraxai.learning.library import BUNDLED_FOLDER, SUFFIX
from thoraxai.learning.model_file import Model, ModelCard, write_model
from thoraxai.learning.runtime import tensors_from
from thoraxai.learning.torchscript import ScriptedNetwork
from thoraxai.lesion.bundled import half_of, held_out_model
from thoraxai.lesion.evaluation import outline_as_reader
from thoraxai.lesion.lidc import RATINGS, RatedNodule, read_nodules, training_data
from thoraxai.lesion.model import LesionModel
from thoraxai.nodule.evaluation import Metrics, calibrated_across_folds, summarise
from thoraxai.nodule.measurements import Measurements, measure_nodule
from thoraxai.nodule.model import ask_networks, bounded_logit
from thoraxai.nodule.network import FgpNet
from thoraxai.nodule.patches import NodulePatch
from thoraxai.nodule.settings import BUNDLED_MODEL, NoduleSettings
from thoraxai.nodule.training import ROUNDS, train_fgp
from thoraxai.radiomics.classifier import RadiomicsClassifier
from thoraxai.radiomics.extraction import extract_features
from thoraxai.radiomics.fitting import fit_classifier

LABEL_SHARPNESS = 3.0
"""A mean rating of 3.5 counts as 82% suspicious, and one of exactly 3 as a half."""
NO_CALCIFICATION = 6


@dataclass(frozen=True, eq=False)
class Outlined:
    """A nodule as the product sees it, by an outline from a model that never saw the patient."""

    nodule: RatedNodule
    sizes: Measurements
    patch: NodulePatch
    features: dict[str, float]

    @staticmethod
    def of(nodule: RatedNodule, outliner: LesionModel) -> "Outlined | None":
        """Outline, measure and describe it, unless neither a click nor a box finds it."""
        segment = outline_as_reader(nodule, outliner)
        if segment.voxel_count == 0:
            return None
        return Outlined(
            nodule,
            measure_nodule(nodule.ct, segment, {}),
            NodulePatch.of(nodule.ct, segment, NoduleSettings()),
            extract_features(nodule.ct, segment),
        )


def targets_of(nodules: Sequence[RatedNodule]) -> torch.Tensor:
    """The soft label, then each rating's mean over the readers, standardised."""
    ratings = np.array(
        [
            [
                np.mean(
                    one.ratings[name] < NO_CALCIFICATION
                    if name == "calcification"
                    else one.ratings[name]
                )
                for name in RATINGS
            ]
            for one in nodules
        ]
    )
    label = special.expit(LABEL_SHARPNESS * (ratings[:, 0] - 3))
    scaled = (ratings - ratings.mean(axis=0)) / np.maximum(ratings.std(axis=0), 0.5)
    return to_tensor(np.column_stack([label, scaled]).astype(np.float32))


def fit_radiomics(cases: Sequence[Outlined]) -> RadiomicsClassifier:
    """Select and fit on those that have a label."""
    rated = [one for one in cases if one.nodule.label is not None]
    labels = np.array([one.nodule.label for one in rated])
    return fit_classifier(
        [one.features for one in rated], labels, [one.nodule.patient for one in rated]
    )


def cross_validate(cases: Sequence[Outlined], work: Path) -> tuple[list[nn.Module], Array]:
    """Each fold's network, and for each case the out-of-fold logits of FGP-Net and radiomics."""
    settings = NoduleSettings()
    networks: list[nn.Module] = []
    logits = np.empty((len(cases), 2))
    for fold in sorted({one.nodule.fold for one in cases}):
        training = [one for one in cases if one.nodule.fold != fold]
        targets = targets_of([one.nodule for one in training])
        patches = [one.patch for one in training]
        network = train_fgp(patches, targets, settings, ROUNDS, work / f"fgp-{fold}")
        assert isinstance(network, FgpNet)
        # The last, short round leaves each network an offset of its own, which pooling would feel.
        seen = _logits(network, patches[::2])
        network.rescale(*fit_logistic(seen[:, None], to_array(targets[::2, 0].contiguous())))
        networks.append(network)
        rows = [row for row, one in enumerate(cases) if one.nodule.fold == fold]
        radiomics = fit_radiomics(training)
        logits[rows, 0] = _logits(network, [cases[row].patch for row in rows])
        logits[rows, 1] = [
            bounded_logit(radiomics.probability(cases[row].features)) for row in rows
        ]
    return networks, logits


def _logits(network: nn.Module, patches: Sequence[NodulePatch]) -> Array:
    device = choose_device()
    scripted = {"": ScriptedNetwork.of(network, device)}
    return np.array([ask_networks(scripted, device, one, NoduleSettings())[0] for one in patches])


def texture_agreement(cases: Sequence[Outlined]) -> Metrics:
    """How each median texture rating (1-2, 3, 4-5) was typed from attenuation."""
    counts: dict[str, Counter[str]] = {}
    for case in cases:
        rating = np.median(case.nodule.ratings["texture"])
        rated = "solid" if rating >= 4 else "ground-glass" if rating <= 2 else "part-solid"
        counts.setdefault(f"rated_{rated}", Counter())[case.sizes.texture.value] += 1
    return {name: dict(counter) for name, counter in counts.items()}


def assemble(cases: Sequence[Outlined], work: Path) -> Model:
    """The five folds' networks, radiomics on all cases, and a card with out-of-fold figures."""
    networks, all_logits = cross_validate(cases, work)
    rows = [row for row, one in enumerate(cases) if one.nodule.label is not None]
    logits, nodules = all_logits[rows], [cases[row].nodule for row in rows]
    labels, folds = np.array([(one.label, one.fold) for one in nodules]).T
    probabilities = {
        "fgp": calibrated_across_folds(logits[:, :1], labels, folds),
        "radiomics": special.expit(logits[:, 1]),
        "combined": calibrated_across_folds(logits, labels, folds),
    }
    diameters_mm = np.array([cases[row].sizes.mean_diameter_mm for row in rows])
    metrics = summarise(probabilities, diameters_mm, labels, [one.patient for one in nodules])

    radiomics_settings, radiomics_tensors = fit_radiomics(cases).to_stored()
    settings = replace(
        NoduleSettings(),
        networks=len(networks),
        fgp_calibration=tuple(fit_logistic(logits[:, :1], labels).tolist()),
        combination=tuple(fit_logistic(logits, labels).tolist()),
        radiomics=radiomics_settings,
    )
    card = ModelCard(
        name=BUNDLED_MODEL,
        task="nodule",
        label_meaning=(
            "The score predicts radiologists' suspicion, not pathology. It is not a cancer risk."
        ),
        licence="CC BY 4.0",
        training_data=[training_data([one.nodule for one in cases])],
        settings=asdict(settings),
        threshold=0.5,
        suits=(
            "Lung nodules of 3 to 30 mm, with or without contrast. A positive is one that LIDC's "
            "radiologists rated above 3 of 5 for malignancy, on average."
        ),
        thickest_slice_mm=2.5,
        metrics=metrics | texture_agreement(cases),
        metrics_method=(
            "Five folds by patient, on outlines and sizes from a lesion model that never saw the "
            "patient. Intervals are 95%, from resampling patients. Small means a mean diameter of "
            "at most 10 mm. The shipped model averages the five folds' networks."
        ),
    )
    tensors = tensors_from({f"fgp-{number}": one for number, one in enumerate(networks)})
    return Model(
        card, tensors | {f"radiomics/{key}": one for key, one in radiomics_tensors.items()}
    )


def main(
    data: Path,
    lesion_work: Path = Path("build/training/lesion"),
    work: Path = Path("build/training/nodule"),
    out: Path = BUNDLED_FOLDER / f"{BUNDLED_MODEL}{SUFFIX}",
) -> None:
    """Outline every nodule, cross-validate, and write the model. Run it again to resume."""
    outliners = [LesionModel(held_out_model(lesion_work, half)) for half in (0, 1)]
    nodules = read_nodules(data / "nodules")
    cases = [case for one in nodules if (case := Outlined.of(one, outliners[half_of(one)]))]
    typer.echo(f"Outlined {len(cases)} of {len(nodules)} nodules.")
    model = assemble(cases, work)
    write_model(out, model)
    for name, figures in model.card.metrics.items():
        typer.echo(f"{name}: {figures}")


if __name__ == "__main__":
    typer.run(main)
