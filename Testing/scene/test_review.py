import resource
import signal
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from builders.waiting import poll_until

from thoraxai.cohort.cases import Case
from thoraxai.cohort.folder import Cohort
from thoraxai.cohort.reader import Reader
from thoraxai.cohort.readings import Status
from thoraxai.errors import RefusalError
from thoraxai.imaging.mask_files import write_label_image
from thoraxai.learning.library import find_model
from thoraxai.learning.model_file import read_model, write_model
from ThoraxAILib.scene.boxes import add_box, box_from_drag, boxes_of
from ThoraxAILib.scene.case_list import Filter
from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.scene.review import Review


@pytest.fixture
def cohort(tmp_path, phantom):
    for name in "acd":
        write_label_image(tmp_path / f"{name}.nii", phantom.ct)
    made = Cohort.create(tmp_path / "cohort", "pleura")
    made.add(Case(name, tmp_path / f"{name}.nii") for name in "abcd")
    return made


@pytest.fixture
def begin(session, cohort, settle):
    begun = []

    def begin(name="Ann", *, predicting=True, blind=False):
        if begun:
            assert begun.pop().close()
        begun.append(Review(session, cohort.folder, name, blind=blind))
        if predicting:
            begun[0].start_predicting()
        settle()
        return begun[0]

    yield begin
    begun[0].close(keep_unsaved=True)


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def counts(segmentation):
    return [segment.voxel_count for segment in segmentation.segments]


def stored(cohort, case_id, name="Ann"):
    reader = Reader(cohort, name)
    reading = reader.reading(case_id)
    outline = reader.segmentation(case_id, reading)
    return reading, outline and counts(outline)


def test_the_next_readable_case_is_predicted_ahead_and_opens_at_once(scene, begin, session, cohort):
    review = begin()
    assert list(review.cases.unreadable) == ["b"]
    assert [bool(cohort.prediction(name)) for name in "acd"] == [True, True, False]
    nodes = scene.GetNumberOfNodes()
    review.step(1)
    assert (review.current.case_id, session.shown.is_current) == ("c", True)
    assert scene.GetNumberOfNodes() == nodes


def test_edits_are_saved_unasked_and_come_back(begin, session, cohort, erase, settle):
    review = begin()
    review.step(1)
    erase(session.begin_labelling())
    add_box(session.scan, "pleura", box_from_drag("Box 1", np.eye(4), (0, 0, 0), (10, 20, 0)))
    drawn, boxes = (
        counts(session.outlines.segments(Author.READER)),
        boxes_of(session.scan, "pleura"),
    )
    poll_until(review.poll, lambda: stored(cohort, "c")[1] == drawn, seconds=10)

    review = begin()
    assert review.current.case_id == "c"
    assert review.current.reading.status is Status.IN_PROGRESS
    assert counts(session.outlines.segments(Author.READER)) == drawn
    assert boxes_of(session.scan, "pleura") == boxes


def test_finishing_accepts_the_models_outline_and_reopening_keeps_it(
    begin, session, cohort, erase, settle
):
    review = begin()
    review.finish()
    reading, accepted = stored(cohort, "a")
    assert (reading.status, reading.started_from) == (Status.DONE, cohort.prediction("a").model)
    assert accepted == counts(cohort.prediction("a").segmentation())

    review.open("a")
    settle()
    assert review.current.reading.status is Status.DONE
    erase(session.begin_labelling())
    review.step(1)
    (earlier,) = review.cases.reader.history("a")
    assert (
        counts(review.cases.reader.segmentation("a", earlier)) == accepted != stored(cohort, "a")[1]
    )


def test_a_call_of_none_stores_an_empty_outline_unless_one_was_drawn(begin, session, cohort, erase):
    review = begin()
    review.record_call("none")
    review.finish()
    assert stored(cohort, "a")[1] == [0, 0]
    erase(session.begin_labelling())
    review.record_call("none")
    review.finish()
    assert "not empty" in session.problem
    assert review.current.case_id == "c"


def test_blind_mode_keeps_the_model_out_of_the_scene_until_the_call(
    scene, begin, session, cohort, settle
):
    review = begin(blind=True)
    session.predict()
    settle()
    assert cohort.prediction("a")
    assert scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == 0
    review.record_call("benign")
    assert session.shown.author is Author.MODEL
    review.record_call("malignant")
    reading, _ = stored(cohort, "a")
    assert (reading.blind_call.value, reading.call.blind) == ("benign", False)


def test_a_call_is_not_blind_once_the_model_has_been_seen(begin, session, cohort):
    review = begin()
    session.begin_labelling()
    review.set_blind(True)
    assert counts(session.outlines.segments(Author.READER)) == [0, 0]
    review.record_call("benign")
    assert stored(cohort, "a")[0].blind_call is None


def test_a_full_disk_is_reported_and_the_work_stays(begin, session, cohort, erase, settle):
    review = begin()
    erase(session.begin_labelling())
    drawn = counts(session.outlines.segments(Author.READER))
    with full_disk():
        review.step(1)
        closed = review.close()
    assert (review.current.case_id, closed) == ("a", False)
    assert review.current.save_problem.startswith("Not saved")
    review.step(1)
    assert (review.current.case_id, stored(cohort, "a")[1]) == ("c", drawn)


@pytest.mark.parametrize("ending", ["close the scene", "delete the scan"])
def test_the_last_stroke_is_saved_however_the_case_leaves(
    scene, begin, session, cohort, erase, ending
):
    review = begin()
    erase(session.begin_labelling())
    drawn = counts(session.outlines.segments(Author.READER))
    scene.Clear(0) if ending == "close the scene" else scene.RemoveNode(session.scan)
    assert (review.current, stored(cohort, "a")[1]) == (None, drawn)


def test_readers_do_not_see_each_others_work(begin, session, cohort, erase):
    begin("Ann")
    erase(session.begin_labelling())
    begin("Bo").finish()
    assert stored(cohort, "a", "Ann")[1][0] < stored(cohort, "a", "Bo")[1][0]


def test_skip_flag_and_filter_need_no_model(begin, session, settle):
    review = begin(predicting=False)
    review.skip()
    review.flag(True)
    listed = {}
    for review.cases.filter in Filter:
        listed[review.cases.filter] = "".join(review.cases.listed)
    assert list(listed.values()) == ["abcd", "bcd", "", "a", "c", "b"]
    review.open("b")
    settle()
    assert session.problem.startswith("Case b cannot be opened")
    assert (review.current.case_id, session.shown) == ("c", None)


def test_cases_are_added_later_from_a_sheet(begin, cohort, settle, tmp_path, phantom):
    review = begin(predicting=False)
    write_label_image(tmp_path / "e.nii", phantom.ct)
    (tmp_path / "more.csv").write_text("case;image;LDH\n007;e.nii;210,5\n")
    review.cases.add_cases(tmp_path / "more.csv")
    settle()
    assert review.cases.listed[-1] == "007"
    review.cases.set_clinical("a", "ldh", "99,5")
    assert Cohort.open(cohort.folder).case("a").clinical == {"ldh": 99.5}
    with pytest.raises(RefusalError, match="not a number"):
        review.cases.set_clinical("a", "ldh", "1,200")


def test_a_binary_starting_mask_waits_for_the_blind_call_and_is_split(
    begin, session, cohort, phantom, settle, tmp_path
):
    write_label_image(
        tmp_path / "mask.nii", phantom.ct.with_voxels(phantom.right_fluid | phantom.left_fluid)
    )
    cohort.add([Case("e", tmp_path / "a.nii", mask=tmp_path / "mask.nii")])
    review = begin(predicting=False, blind=True)
    review.open("e")
    settle()
    assert session.shown is None
    review.record_call("benign")
    review.finish()
    assert stored(cohort, "e")[1] == [phantom.right_fluid.sum(), phantom.left_fluid.sum()]


def test_a_deleted_outline_comes_back_from_the_cohort(scene, begin, session, cohort, erase):
    review = begin()
    erase(session.begin_labelling())
    review.flag(True)
    drawn = stored(cohort, "a")[1]
    scene.RemoveNode(session.outlines.node(Author.READER))
    review.finish()
    assert stored(cohort, "a")[1] == drawn != counts(cohort.prediction("a").segmentation())


def test_a_case_with_nothing_on_it_cannot_be_finished(begin, session):
    review = begin(predicting=False)
    review.finish()
    assert "neither a call nor an outline" in session.problem
    assert review.cases.done_count == 0


def test_choosing_another_model_replaces_an_unfinished_cases_prediction(
    begin, session, cohort, settle, site_models
):
    bundled = read_model(find_model("pleura-cascade"))
    write_model(site_models / "ours", replace(bundled, card=replace(bundled.card, name="ours")))
    begin()
    session.models.choose("pleura", str(site_models / "ours"))
    session.warm_up()
    settle()
    assert session.shown.result["models"][0]["name"] == "ours"
    assert [one.model.name for one in cohort.predictions("a")] == ["ours", "pleura-cascade"]


def test_a_cohort_that_cannot_be_written_to_can_still_be_looked_through(begin, settle):
    review = begin()
    with full_disk():
        review.step(1)
        assert review.current.save_problem
    settle()
    with full_disk():
        review.step(1)
    assert review.current.case_id == "d"
