"""What 0.1.0 saved of a generated chest: a cohort with a finished case, and its scene."""

import shutil
from pathlib import Path

import pytest

from thoraxai.cohort.folder import Cohort
from ThoraxAILib.scene.boxes import boxes_of
from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.scene.review import Review

CORRECTED = "Right: 190 mL, small. Left: 39 mL, small."
PREDICTED = "Right: 377 mL, small. Left: 39 mL, small."


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "0.1.0.zip", tmp_path)
    return tmp_path


def test_a_scene_opens_whole(scene, session, settle, stored):
    assert scene.ReadFromMRB(str(stored / "scene.mrb"))
    settle()
    assert (session.shown.result["summary"], session.shown.is_current) == (CORRECTED, True)
    assert session.outlines.result(Author.MODEL)["summary"] == PREDICTED
    assert [box.size_mm for box in boxes_of(session.scan, "pleura")] == [(10, 20, 15)]


def test_a_cohort_opens_whole_and_stays_finished(session, settle, stored):
    review = Review(session, stored / "cohort", "A")
    settle()
    reading = review.current.reading
    assert session.shown.result["summary"] == CORRECTED
    assert len(boxes_of(session.scan, "pleura")) == 1
    assert review.close()
    assert review.cases.reader.reading("a") == reading
    assert (reading.status, reading.call.value) == ("done", "benign")
    assert Cohort.open(stored / "cohort").prediction("a").result["summary"] == PREDICTED
