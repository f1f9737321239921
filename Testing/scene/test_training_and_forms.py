import pytest
from builders.waiting import poll_until

from thoraxai.learning.library import model_paths
from thoraxai.pleura.malignancy.form import FINDINGS
from thoraxai.pleura.malignancy.prevalence import set_site_prevalence
from thoraxai.tasks import find_task
from thoraxai.training.phantom_cohort import write_phantom_cohort
from ThoraxAILib.scene.lesion_session import LesionSession
from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.scene.training import SiteTraining


@pytest.fixture(autouse=True)
def workers_of_this_site(workers, site_models):
    workers.stop()
    yield
    workers.stop()


def test_training_counts_runs_stops_and_ends_with_a_model(scene, workers, tmp_path):
    session = LesionSession(find_task("nodule"), workers, "NoduleFGP")
    training, cohort = SiteTraining(session), write_phantom_cohort(tmp_path / "cohort")
    training.count(cohort.folder)
    training.choose("radiomics", ["age"])  # While the first count is under way.
    poll_until(session.poll, lambda: training.usable)
    assert "age" in training.usable["refusal"]

    training.choose("nodule")
    training.start()
    poll_until(session.poll, lambda: len(training.losses) > 1)
    training.cancel()
    poll_until(session.poll, lambda: training.usable["can_resume"])
    assert workers.training.pid is None
    assert len(model_paths("nodule")) == 1

    training.choose("radiomics")
    training.start()
    poll_until(session.poll, lambda: training.outcome)
    assert model_paths("nodule")[-1].stem == training.outcome["name"]
    session.close()


def test_the_form_follows_the_prevalence_and_stays_out_of_the_prediction(session, scan):
    def mpe():
        poll_until(session.poll, lambda: session.shown and not session.is_estimating)
        return session.shown.result["mpe"]

    session.select_scan(scan)
    session.set_form({"contrast": "enhanced"} | {item.key: False for item in FINDINGS})
    session.predict()
    assert (mpe()["score"], mpe()["probability"]) == (6, None)
    set_site_prevalence(0.5)
    session.models.reload()
    assert mpe()["probability"] == pytest.approx(0.12 / (0.12 + 0.94), abs=0.001)
    assert session.shown.author is Author.MODEL
    assert session.shown.result["models"][0]["name"] == "pleura-cascade"
    assert session.outlines.result(Author.MODEL)["mpe"]["probability"] is None
    session.set_readers_outline([], None)
    assert mpe()["withheld"] == "There is no effusion."
