import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy import stats
from sklearn import metrics
from torch.nn import functional

from thoraxai import RefusalError, StageModel, analyse_thymoma
from thoraxai.learning import trainer
from thoraxai.learning.discrimination import auc
from thoraxai.learning.model_file import write_model
from thoraxai.learning.trainer import SgdSchedule
from thoraxai.thymoma import comparison, training
from thoraxai.thymoma.bundled import SETTINGS, phantom_dataset, random_phantom
from thoraxai.thymoma.comparison import Comparison, CrossValidation, assign_folds, cross_validate
from thoraxai.thymoma.form import CONFIRMED
from thoraxai.thymoma.network import StageNetwork
from thoraxai.thymoma.settings import Roi, StageSettings
from thoraxai.thymoma.statistics import sign_flip_p, summarise
from thoraxai.thymoma.training import Recipe, draw_batch, score_examples, train_stage_model
from thoraxai.thymoma.transfer import starting_weights

TINY = replace(SETTINGS, cube=(28, 20, 28), spacing_mm=(2.6,) * 3, blocks=(1,), growth=4)
BRIEF = Recipe(SgdSchedule(4), batch=4)


@pytest.fixture(scope="module")
def dataset():
    return phantom_dataset(40, TINY)


def trained(dataset, recipe, folder):
    return train_stage_model(dataset, Roi.SEGMENTATION, recipe, name="one", work_folder=folder)


def test_a_planted_breach_is_learnt_and_the_pipeline_gives_the_same_score(dataset, tmp_path):
    seen, unseen = dataset.examples[:24], dataset.examples[24:]
    recipe = Recipe(SgdSchedule(150, 0.12), batch=8)
    model = StageModel(trained(replace(dataset, examples=seen), recipe, tmp_path))
    scores = score_examples(model, unseen)
    assert auc([one.label for one in unseen], scores) > 0.9
    phantom = random_phantom(24)
    result = analyse_thymoma(phantom.ct, phantom.outline, form=CONFIRMED, model=model)
    assert result.estimates[0].probability_ii == pytest.approx(scores[0], abs=0.01)


def test_the_rate_falls_along_a_cosine():
    schedule = SgdSchedule(720, 0.12)
    optimizer = schedule.optimizer_for(torch.nn.Linear(1, 1))
    assert isinstance(optimizer, torch.optim.SGD)
    reference = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 720, eta_min=1.2e-4)
    for step in range(720):
        assert schedule.learning_rate_at(step) == pytest.approx(reference.get_last_lr()[0])
        optimizer.step()
        reference.step()


def test_a_batch_is_cropped_and_placed_at_random():
    rois, labels = [np.full((25, 25, 25), n, np.float16) for n in (1, 2)], np.float32([1, 2])
    cubes, drawn = draw_batch(rois, labels, (40, 40, 40), 32, np.random.default_rng(0))
    assert torch.equal(cubes.amax(dim=(1, 2, 3, 4)), drawn)
    corners = np.array([np.argwhere(cube[0].numpy())[[0, -1]] for cube in cubes])
    sides = corners[:, 1] - corners[:, 0] + 1
    assert (sides.min(), sides.max()) == (21, 25)
    assert (np.ptp(corners[:, 0], axis=0) > 10).all()


def test_an_interrupted_run_resumes_and_other_labels_do_not(dataset, tmp_path, monkeypatch):
    whole, calls = trained(dataset, BRIEF, tmp_path / "whole"), []

    def failing_once(*given):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return draw_batch(*given)

    monkeypatch.setattr(trainer, "CHECKPOINT_EVERY_SECONDS", 0)
    monkeypatch.setattr(training, "draw_batch", failing_once)
    with pytest.raises(KeyboardInterrupt):
        trained(dataset, BRIEF, tmp_path)
    assert trained(dataset, BRIEF, tmp_path).sha256 == whole.sha256
    assert len(calls) == 5
    flipped = [replace(one, label=1 - one.label) for one in dataset.examples]
    assert trained(replace(dataset, examples=flipped), BRIEF, tmp_path).sha256 != whole.sha256


def test_no_network_sees_the_patients_that_it_is_scored_on(dataset, tmp_path, monkeypatch):
    paired = [replace(one, patient=f"p{n % 20}") for n, one in enumerate(dataset.examples)]
    seen = []

    def spy(part, *given, **options):
        seen.append({one.patient for one in part.examples})
        return train_stage_model(part, *given, **options)

    monkeypatch.setattr(comparison, "train_stage_model", spy)
    run = cross_validate(replace(dataset, examples=paired), Roi.BOX, BRIEF, work_folder=tmp_path)
    for fold, patients in enumerate(seen):
        assert set(run.patients[run.folds == fold]) == set(run.patients) - patients
        assert np.bincount(run.labels[run.folds == fold]).tolist() == [4, 4]
    assert len(seen) == 5


def test_a_cohort_that_cannot_teach_is_refused(dataset, tmp_path):
    examples = dataset.examples
    real = {roi: replace(one, from_phantom=False) for roi, one in examples[0].cutouts.items()}
    for message, chosen in [
        ("9 of stage I and 9 of", examples[:18]),
        ("0 of stage II", examples[::2]),
        ("mixes phantoms", [replace(examples[0], cutouts=real), *examples[1:]]),
    ]:
        with pytest.raises(RefusalError, match=message):
            cross_validate(replace(dataset, examples=chosen), Roi.BOX, BRIEF, work_folder=tmp_path)


def test_the_figures_are_those_of_other_libraries(dataset, tmp_path):
    labels, rng = np.arange(40) % 2, np.random.default_rng(0)
    folds = assign_folds(dataset.examples, 5, seed=0)
    runs = {
        roi: CrossValidation(labels, np.arange(40), folds, 0.7 * rng.random((5, 40)) + gap * labels)
        for roi, gap in zip(Roi, (0.3, 0.05), strict=True)
    }
    models = dict.fromkeys(Roi, trained(dataset, BRIEF, tmp_path))
    summary = summarise(Comparison(dataset, BRIEF, runs, models))
    scores, figures = runs[Roi.BOX].scores, summary["rois"]["box"]
    for name, side in (("validation", np.equal), ("training", np.not_equal)):
        parts = [(labels[side(folds, n)], scores[n, side(folds, n)]) for n in range(5)]
        expected = [
            (
                metrics.roc_auc_score(truth, score),
                metrics.accuracy_score(truth, score >= 0.5),
                *(metrics.recall_score(truth, score >= 0.5, pos_label=n) for n in (1, 0)),
            )
            for truth, score in parts
        ]
        assert list(figures[name].values()) == pytest.approx(np.mean(expected, axis=0), abs=1e-4)
    for fold in figures["folds"]:
        assert metrics.auc(*fold["roc"].values()) == pytest.approx(fold["auc"])
    assert figures["thresholds"][50]["sensitivity"] == figures["validation"]["sensitivity"]
    first, second = ((runs[roi].held_out >= 0.5) == labels for roi in Roi)
    mcnemar = stats.binomtest(np.sum(first & ~second), np.sum(first != second))
    assert summary["paired_p"]["accuracy"] == pytest.approx(mcnemar.pvalue)


def test_copies_of_one_patient_add_no_evidence():
    assert sign_flip_p(np.ones(12), np.arange(12)) == 2 / 2**12
    assert sign_flip_p(np.ones(12), np.arange(12) % 2) == 0.5
    assert sign_flip_p(np.zeros(12), np.arange(12)) == 1


@pytest.fixture
def imagenet(tmp_path):
    """A 2D DenseNet of growth 2 with blocks of 2 and 2 layers, named as timm names it."""
    torch.manual_seed(0)
    convolutions, norms = {"conv0": (4, 3, 7, 7)}, {"norm0": 4}
    for block, first in ((1, 4), (2, 8)):
        for layer in (1, 2):
            name, width = f"denseblock{block}.denselayer{layer}", first + 2 * (layer - 1)
            convolutions |= {f"{name}.conv1": (8, width, 1, 1), f"{name}.conv2": (2, 8, 3, 3)}
            norms |= {f"{name}.norm1": width, f"{name}.norm2": 8}
        convolutions[f"transition{block}.conv"] = (2 * first, first + 4, 1, 1)
        norms[f"transition{block}.norm"] = first + 4
    tensors = {
        f"features.{name}.weight": torch.randn(shape) for name, shape in convolutions.items()
    }
    for name, width in norms.items():
        for part in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"features.{name}.{part}"] = torch.rand(width) + 0.2
    save_file(tensors, tmp_path / "flat.safetensors")
    return tmp_path / "flat.safetensors", tensors


def test_inflated_weights_answer_a_stack_of_equal_slices_as_in_2d(imagenet):
    path, flat = imagenet

    def activated(features, name):
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(
            features, *(flat[f"features.{name}.{p}"] for p in parts)
        ).relu()

    def convolved(features, name, stride=1):
        kernel = flat[f"features.{name}.weight"]
        return functional.conv2d(features, kernel, stride=stride, padding=kernel.shape[-1] // 2)

    picture = torch.rand(1, 1, 32, 32)
    features = activated(convolved(picture.expand(1, 3, 32, 32), "conv0", 2), "norm0")
    features = functional.max_pool2d(features, 3, 2, 1)
    for block in (1, 2):
        for name in (f"denseblock{block}.denselayer{layer}" for layer in (1, 2)):
            narrow = convolved(activated(features, f"{name}.norm1"), f"{name}.conv1")
            new = convolved(activated(narrow, f"{name}.norm2"), f"{name}.conv2")
            features = torch.cat([features, new], 1)
        features = activated(features, f"transition{block}.norm")
        if block == 1:
            features = functional.avg_pool2d(convolved(features, "transition1.conv"), 2)

    settings = StageSettings(blocks=(2, 2), growth=2)
    network = StageNetwork(settings).eval()
    network.load_state_dict(starting_weights(path, settings).tensors, strict=False)
    deep = network.norm(network.body(network.stem(torch.stack([picture] * 96, dim=2)))).relu()
    torch.testing.assert_close(
        deep[:, :, 6], features, rtol=1e-3, atol=1e-3 * features.max().item()
    )


def test_a_shorter_block_takes_the_leading_channels_and_a_wider_one_is_refused(imagenet):
    path, flat = imagenet
    tensors = starting_weights(path, StageSettings(blocks=(1, 1), growth=2)).tensors
    assert torch.equal(
        tensors["body.transition1.3.weight"][:, :, 0],
        flat["features.transition1.conv.weight"][:, :6],
    )
    for source in (path, "pleura-cascade"):
        with pytest.raises(RefusalError, match="growth rate of 32"):
            starting_weights(source, StageSettings())
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(RefusalError, match="truncated"):
        starting_weights(path, StageSettings())


def test_the_download_is_asked_for_by_name_and_may_fail(imagenet, monkeypatch):
    files = {("timm/densenet121.ra_in1k", "model.safetensors"): imagenet[0]}
    hub = SimpleNamespace(hf_hub_download=lambda *asked: files.pop(asked))
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    settings = StageSettings(blocks=(2, 2), growth=2)
    assert starting_weights("imagenet", settings).name == "timm/densenet121.ra_in1k"
    with pytest.raises(RefusalError, match="could not be downloaded"):
        starting_weights("imagenet", settings)


def test_training_starts_from_a_model_but_is_not_validated_on_its_patients(dataset, tmp_path):
    source = trained(dataset, Recipe(SgdSchedule(4, seed=7), batch=4), tmp_path)
    write_model(tmp_path / "source.safetensors", source)
    start = starting_weights(tmp_path / "source.safetensors", TINY)
    recipe = Recipe(SgdSchedule(1, 1e-6), batch=4, start=start)
    model, stem = trained(dataset, recipe, tmp_path), "stage/stem.0.weight"
    np.testing.assert_allclose(model.tensors[stem], source.tensors[stem], atol=1e-5)
    assert model.card.training_data[1]["through"] == "one"
    with pytest.raises(RefusalError, match="trained on 40 of these patients"):
        cross_validate(dataset, Roi.BOX, recipe, work_folder=tmp_path)
