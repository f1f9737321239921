"""Real processes that are killed, race each other, or run out of room."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from thoraxai.cohort.cases import Case
from thoraxai.cohort.folder import Cohort
from thoraxai.cohort.predictions import Model
from thoraxai.cohort.reader import Reader
from thoraxai.cohort.readings import Reading, Status
from thoraxai.errors import RefusalError
from thoraxai.imaging.segments import Label, Segment, Segmentation
from thoraxai.imaging.volume import Grid

NOBODY = 65534
GRID = Grid((8, 32, 32), np.eye(4))
SAVES = 8


def outline(number):
    """Noise, which does not compress, under a name that says which save it belongs to."""
    mask = np.random.default_rng(0).random(GRID.shape) < 0.5
    return Segmentation(GRID, (Segment.from_mask(Label(1, str(number), (1, 2, 3)), mask),))


def save_for_ever(cohort):
    reader = Reader(cohort, "Anna")
    reading = reader.reading("a")
    for number in range(10**6):
        status = Status.DONE if number % 5 == 4 else Status.IN_PROGRESS
        changed = replace(reading, note=str(number), status=status)
        reading = reader.save("a", changed, outline(number))
        cohort.save_prediction("a", outline(number), {"number": number}, Model("m", "0"))
        os.write(sys.stdout.fileno(), b"\n")


def save_at_once(cohort, name, window):
    reader = Reader(cohort, name)
    reading = reader.reading("a")
    os.write(sys.stdout.fileno(), b"\n")
    input()
    for number in range(SAVES):
        mark = f"{window}{number}"
        changed = replace(reading, note=mark, status=Status.DONE)
        reading = reader.save("a", changed, outline(mark))
        cohort.set_clinical("a", mark, number, by=name)
    cohort.add([Case("b", Path(f"{window}.nii"))])


def start(job, cohort, *arguments):
    """Run a function of this file in a process of its own."""
    command = [sys.executable, __file__, job.__name__, cohort.folder, *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def outline_name(segmentation):
    return segmentation.segments[0].label.name


def assert_whole(reader):
    versions = [*reader.history("a"), reader.reading("a")]
    for version in versions:
        assert outline_name(reader.segmentation("a", version)) == version.note
    assert reader.progress()["a"].status is versions[-1].status
    assert reader.cohort.problems == []
    return versions


@pytest.fixture
def cohort(tmp_path):
    (tmp_path / "a.nii").touch()
    cohort = Cohort.create(tmp_path / "cohort", "pleura")
    cohort.add([Case("a", tmp_path / "a.nii")])
    return cohort


def test_a_killed_process_leaves_the_old_state_or_the_new(cohort):
    for delay_s in (0.004, 0.05):
        with start(save_for_ever, cohort) as process:
            assert process.stdout.readline()
            time.sleep(delay_s)
            process.kill()
        assert_whole(Reader(Cohort.open(cohort.folder), "Anna"))
        for prediction in cohort.predictions("a"):
            assert outline_name(prediction.segmentation()) == str(prediction.result["number"])


def test_readers_and_windows_saving_at_once_lose_nothing(cohort):
    windows = {"x": "Anna", "y": "Anna", "z": "Ben"}
    processes = [start(save_at_once, cohort, name, window) for window, name in windows.items()]
    assert all(process.stdout.readline() for process in processes)
    for process in processes:
        os.write(process.stdin.fileno(), b"\n")
    for process in processes:
        process.communicate(timeout=60)
        assert process.returncode == 0
    cohort = Cohort.open(cohort.folder)
    for name, own in (("Anna", "xy"), ("Ben", "z")):
        notes = [version.note for version in assert_whole(Reader(cohort, name))]
        assert sorted(notes) == sorted(f"{window}{n}" for window in own for n in range(SAVES))
    assert len(cohort.case("a").clinical) == len(windows) * SAVES
    assert sorted(case.image.stem for case in cohort.cases) == ["a", "x", "y", "z"]


def test_a_full_disk_is_reported_wherever_the_write_stops(cohort):
    resource = pytest.importorskip("resource", reason="Windows cannot limit a file's size")
    reader = Reader(cohort, "Anna")
    saved = reader.save("a", Reading(note="1"), outline(1))
    outline_bytes = next(cohort.folder.rglob(saved.outline)).stat().st_size
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    attempts = [(100, None), *((room, outline(2)) for room in (0, 1000, outline_bytes - 3))]
    for room_bytes, segmentation in attempts:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, unlimited[1]))
        try:
            with pytest.raises(RefusalError, match="space"):
                reader.save("a", replace(saved, note="2"), segmentation)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        assert assert_whole(reader) == [saved]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no read-only mode for folders")
def test_a_read_only_cohort_opens_and_refuses_to_save():
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        Cohort.create(folder, "pleura").add([Case("a", Path("a.nii"))])
        saved = Reader(Cohort.open(folder), "Anna").save("a", Reading(note="1"), outline(1))
        for path in (Path(folder), *Path(folder).rglob("*")):
            path.chmod(0o555)
        os.seteuid(user or NOBODY)  # Permissions do not hold root back.
        try:
            reader = Reader(Cohort.open(folder), "Anna")
            for segmentation in (None, outline(2)):
                with pytest.raises(RefusalError, match="read-only"):
                    reader.save("a", saved, segmentation)
            assert assert_whole(reader) == [saved]
        finally:
            os.seteuid(user)


if __name__ == "__main__":
    globals()[sys.argv[1]](Cohort.open(sys.argv[2]), *sys.argv[3:])
