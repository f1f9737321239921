import pickle
from dataclasses import replace

import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import save_file

from thoraxai import PleuraModel, RefusalError, analyse_pleura
from thoraxai.installation import NvidiaGpu, suitable_torch
from thoraxai.learning.library import BUNDLED_FOLDER, find_model
from thoraxai.learning.model_file import read_model, write_model

BUNDLED = BUNDLED_FOLDER / "pleura-cascade.safetensors"


def test_the_bundled_card_is_complete_and_names_no_reserved_scan():
    card = read_model(BUNDLED).card
    cases = {case for source in card.training_data for case in source["series"]}
    assert "LUNG1-024" in cases
    assert not cases & {"LUNG1-016", "LUNG1-018", "LUNG1-026", "Lung_Dx-A0001", "R01-001"}
    assert not cases & {"LIDC-IDRI-0003", "LIDC-IDRI-0295", "LIDC-IDRI-0314"}
    assert "NC" in card.licence
    assert card.metrics["dice"]["low"] < card.metrics["dice"]["mean"] < card.metrics["dice"]["high"]
    assert sum(path.stat().st_size for path in BUNDLED_FOLDER.iterdir()) < 40e6


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[: len(content) // 2], "truncated"),
        (lambda content: content[:-9] + b"\x01\x02\x03" + content[-6:], "checksum"),
        (lambda content: content.replace(b"Adult chest", b"Child chest"), "checksum"),
        (lambda content: pickle.dumps({"weights": 1}), "not a ThoraxAI model"),
        (lambda content: b"", "truncated"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, damage, cause):
    (tmp_path / "model").write_bytes(damage(BUNDLED.read_bytes()))
    with pytest.raises(RefusalError, match=cause):
        read_model(tmp_path / "model")


def test_a_later_format_is_refused(tmp_path):
    with safe_open(BUNDLED, "numpy") as file:
        metadata = file.metadata() | {"thoraxai_format_version": "2"}
    save_file(read_model(BUNDLED).tensors, tmp_path / "later", metadata)
    with pytest.raises(RefusalError, match="later ThoraxAI"):
        read_model(tmp_path / "later")


def test_a_model_of_another_task_is_refused():
    model = read_model(BUNDLED)
    with pytest.raises(RefusalError, match="for nodule"):
        PleuraModel(replace(model, card=replace(model.card, task="nodule")))


def test_a_sites_model_is_found_by_name(site_models):
    write_model(site_models / "ours.safetensors", read_model(BUNDLED))
    assert find_model("ours") == site_models / "ours.safetensors"
    with pytest.raises(RefusalError, match="ours, pleura-cascade"):
        find_model("theirs")


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="needs a GPU that does not work")
def test_a_gpu_that_fails_at_its_first_kernel_gives_way_to_the_cpu(phantom, model, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    result = analyse_pleura(phantom.ct, PleuraModel(device="mps"))
    assert result.device == "CPU"
    assert result.warnings[0].startswith("The GPU failed, so the CPU was used")
    assert result.right.volume_ml == pytest.approx(
        analyse_pleura(phantom.ct, model).right.volume_ml, rel=0.01
    )


@pytest.mark.parametrize(
    ("platform", "driver_and_capability", "index"),
    [
        ("linux", None, "cpu"),
        ("win32", None, None),
        ("darwin", None, None),
        ("win32", (581, 8.9), "cu130"),
        ("linux", (581, 6.1), "cu126"),
        ("linux", (550, 8.6), "cu126"),
        ("win32", (572, 12.0), "cu128"),
        ("linux", (470, 7.5), "cpu"),
    ],
)
def test_the_torch_build_suits_the_hardware(platform, driver_and_capability, index):
    gpu = driver_and_capability and NvidiaGpu("card", *driver_and_capability)
    url = suitable_torch(platform, gpu).index_url
    assert (url and url.rpartition("/")[2]) == index
