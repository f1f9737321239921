import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from thoraxai import RefusalError
from thoraxai.cli import app
from thoraxai.cli.pleura import demo_pleura
from thoraxai.imaging.mask_files import write_label_image
from thoraxai.learning.library import set_active_model
from thoraxai.pleura.malignancy.phantom import mpe_phantom

SCORED = "--porcel pleural-lesion=yes,rest=no --contrast enhanced"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, chest = tmp_path_factory.mktemp("mpe"), mpe_phantom(spacing_mm=(6, 3, 3))
    write_label_image(folder / "ct.nii.gz", chest.ct)
    write_label_image(folder / "other.nii.gz", chest.ct.with_voxels(chest.ct.voxels + 1))
    write_label_image(folder / "mask.nii.gz", chest.outline.to_label_image())
    return folder


def arguments(files, out, options, ct="ct.nii.gz"):
    paths = files / ct, "--mask", files / "mask.nii.gz", "--out", out
    return ["pleura", *map(str, paths), *options.split()]


def mpe_in(folder):
    return json.loads((folder / "result.json").read_text())["mpe"]


def test_the_score_needs_no_torch_and_the_prevalence_is_asked_once(files, tmp_path):
    (tmp_path / "torch.py").write_text("raise OSError('broken')")
    first = arguments(files, tmp_path, f"{SCORED} --prevalence 30% --save-prevalence")
    run = subprocess.run(
        [sys.executable, "-m", "thoraxai", *first],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
    )
    assert (run.returncode, run.stderr) == (0, "")
    for text in (run.stdout, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert all(part in text for part in ("86%", "48%", "prevalence of 30%", "11 of 20"))

    CliRunner().invoke(app, arguments(files, tmp_path / "again", f"{SCORED} --leung nodular=yes"))
    again = mpe_in(tmp_path / "again")
    assert (again["probability"], again["signs"]["nodular"]) == (0.8627, True)


def test_what_is_not_named_stays_blank(files, tmp_path):
    options = "--porcel pleural_lesion=yes --porcel loculation=no --prevalence 0.3"
    CliRunner().invoke(app, arguments(files, tmp_path, options))
    assert mpe_in(tmp_path)["form"] == {"pleural_lesion": True, "loculation": False}
    assert not (tmp_path / "site-models").exists()


def test_the_sites_active_network_is_used_unless_it_is_declined(files, tmp_path):
    set_active_model("mpe", "mpe-demo")
    for options, source in (("", "demonstration"), ("--mpe-model none", None)):
        CliRunner().invoke(app, arguments(files, tmp_path, options))
        assert mpe_in(tmp_path)["source"] == source


def test_an_active_network_that_refuses_the_scan_leaves_the_score(files, tmp_path):
    set_active_model("mpe", "mpe-demo")
    options = f"{SCORED} --prevalence 0.3"
    CliRunner().invoke(app, arguments(files, tmp_path, options, "other.nii.gz"))
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["mpe"]["source"] == "ct_score"
    assert "mpe-demo, was not used" in result["warnings"][-1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--porcel ascites=yes", "no item 'ascites'"),
        ("--porcel loculation=maybe", "yes or no"),
        ("--porcel loculation", "NAME=VALUE"),
        ("--porcel loculation=yes,loculation=no", "two values"),
        ("--contrast portal", "Use one of"),
        ("--prevalence 30", "30%"),
        ("--save-prevalence", "needs --prevalence"),
        ("--clinical age=60", "'age'"),
        ("--mpe-model pleura-cascade", "not for mpe"),
        ("--mpe-model mpe-demo", "demonstration"),
    ],
)
def test_refusals_write_nothing(files, tmp_path, options, cause):
    run = CliRunner().invoke(app, arguments(files, tmp_path / "out", options, "other.nii.gz"))
    assert isinstance(run.exception, RefusalError)
    assert cause in str(run.exception)
    assert not (tmp_path / "out").exists()


def test_the_demo_shows_the_networks_probability_as_a_demonstration(tmp_path, capsys):
    demo_pleura(tmp_path)
    result = json.loads((tmp_path / "pleura" / "result.json").read_text())
    assert (result["mpe"]["source"], result["mpe"]["probability"] > 0.8) == ("demonstration", True)
    assert [model["name"] for model in result["models"]] == ["pleura-cascade", "mpe-demo"]
    assert "demonstration only" in capsys.readouterr().out
    page = (tmp_path / "pleura" / "report.html").read_text(encoding="utf-8")
    assert (page.count("data:image/png"), "demonstration&#39;s heat map" in page) == (6, True)
