"""`thoraxai features`."""

import csv
import json
import sys

import numpy as np
import pytest
from reference.lesions import block, lesion_scan, segment_of
from reference.pyradiomics import needs_pyradiomics

from thoraxai import extract_features
from thoraxai.cli import main
from thoraxai.imaging.mask_files import write_label_image, write_segmentation
from thoraxai.imaging.segments import Label, Segment, Segmentation

CT, LESION = lesion_scan((2, 1, 1))
OTHER = np.roll(block(CT, (3, 4, 5)), 10, axis=2)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_label_image("ct.nrrd", CT)
    write_label_image("mask.nrrd", CT.with_voxels((LESION + 7 * OTHER).astype(np.uint8)))

    def run(*arguments, mask="mask.nrrd", out="features.csv"):
        """The table's rows, or the refusal."""
        command = ["thoraxai", "features", "ct.nrrd", mask, "--out", out, *arguments]
        monkeypatch.setattr(sys, "argv", command)
        with pytest.raises(SystemExit) as ending:
            main()
        if ending.value.code:
            assert not (tmp_path / "features.csv").exists()
            return ending.value.code
        return list(csv.DictReader((tmp_path / out).read_text("utf-8-sig").splitlines()))

    return run


def test_each_label_gets_its_own_row_with_the_numbers_of_the_api(run):
    rows = run()
    assert [row["label"] for row in rows] == ["1", "7"]
    for row, mask in zip(rows, (LESION, OTHER), strict=True):
        expected = extract_features(CT, segment_of(mask))
        assert {name: float(row[name]) for name in list(row)[2:-2]} == expected
        assert json.loads(row["diagnostics_settings"])["bin_width"] == 25
    assert rows[0]["original_firstorder_Mean"] != rows[1]["original_firstorder_Mean"]


def test_names_stay_text_and_an_empty_segment_is_named(run, capsys):
    parts = {"=1+1": LESION, "Rundherd ü": LESION | OTHER, "Later": LESION & False}
    segments = tuple(
        Segment.from_mask(Label(value, name, (9, 9, 9)), mask)
        for value, (name, mask) in enumerate(parts.items(), start=1)
    )
    write_segmentation("named.seg.nrrd", Segmentation(CT.grid, segments))
    assert [row["label_name"] for row in run(mask="named.seg.nrrd")] == ["'=1+1", "Rundherd ü"]
    assert "'Later' is empty" in capsys.readouterr().err


def test_refusals(run, tmp_path):
    before = (tmp_path / "mask.nrrd").read_bytes()
    assert "is an input" in run(out="mask.nrrd")
    assert (tmp_path / "mask.nrrd").read_bytes() == before
    assert "ends with .csv" in run(out=".")
    assert "no series" in run("--series", "2")
    assert "does not exist" in run("--parameters", "missing.yaml")
    write_label_image("empty.nrrd", CT.with_voxels(LESION & False))
    assert "mask is empty" in run(mask="empty.nrrd")


def test_a_parameter_file_without_pyradiomics_is_refused(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "radiomics", None)
    (tmp_path / "own.yaml").write_text("setting: {binWidth: 5}")
    assert "needs PyRadiomics" in run("--parameters", "own.yaml")


@needs_pyradiomics
def test_a_parameter_file_runs_through_pyradiomics_on_the_scan_as_it_is(run, tmp_path):
    (tmp_path / "own.yaml").write_text(
        "setting: {binWidth: 5, label: 3}\nfeatureClass: {firstorder: [Mean], shape: [VoxelVolume]}"
    )
    rows = run("--parameters", "own.yaml")
    for row, mask in zip(rows, (LESION, OTHER), strict=True):
        assert float(row["original_firstorder_Mean"]) == pytest.approx(CT.voxels[mask].mean())
        assert float(row["original_shape_VoxelVolume"]) == pytest.approx(2 * mask.sum())
        assert row["diagnostics_engine"].startswith("PyRadiomics")
        assert json.loads(row["diagnostics_settings"])["setting"]["binWidth"] == 5


@needs_pyradiomics
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("setting: {binWidht: 5}", "binWidht"),
        ("setting: [", "rejects the parameter file"),
        ("setting: {minimumROISize: 100}", "cannot measure 'Label 7'"),
    ],
)
def test_what_pyradiomics_rejects_is_one_line(run, tmp_path, text, cause):
    (tmp_path / "own.yaml").write_text(text)
    refusal = run("--parameters", "own.yaml")
    assert cause in refusal
    assert "\n" not in refusal
