"""Reading and review through the real panel. It runs inside Slicer, on Linux: see docs/speed.md."""

import os
import statistics
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import qt
import slicer
from scipy import ndimage

from benchmarks.scans import with_slices
from thoraxai.cohort.cases import Case
from thoraxai.cohort.folder import Cohort
from thoraxai.imaging.mask_files import write_label_image
from thoraxai.imaging.reading import read_scan
from thoraxai.imaging.volume import Volume
from thoraxai.lesion.prompts import Prompt
from thoraxai.nodule.phantom import Ball, with_nodules
from thoraxai.thymoma.phantom import thymoma_phantom
from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.self_tests.driver import Driver

CASES_STEPPED = 100
CASES_LISTED = 5000


def timed(
    driver: Driver, act: Callable[[], object], done: Callable[[], object]
) -> tuple[float, float]:
    """Seconds until something is done and drawn, and the longest stall of the interface."""
    ticks = [time.perf_counter()]
    timer = qt.QTimer()
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start(5)
    act()
    while not done():
        driver.pause(0.005)
    slicer.util.forceRenderAllViews()
    ticks.append(time.perf_counter())
    timer.stop()
    return ticks[-1] - ticks[0], float(np.diff(ticks).max())


def resident_mb(driver: Driver) -> float:
    """The memory of Slicer and its workers."""
    workers, pids = driver.session.workers, [os.getpid()]
    waiting = [one.pid for one in (workers.models, workers.files, workers.chores) if one.pid]
    while waiting:
        pids.append(pid := waiting.pop())
        waiting += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids) * 4096 / 1e6


def one_button(driver: Driver, ct: Volume) -> None:
    """From the button to visible segments, on a scan that the worker has not met."""
    driver.load(ct, f"{len(ct.voxels)}-slices")
    driver.wait_until(lambda: driver.session.hardware)
    seconds, stall = timed(driver, driver.ui.predictButton.click, lambda: driver.session.shown)
    engine = driver.wait_for_numbers(Author.MODEL)["seconds"]["analysis"]
    print(f"{len(ct.voxels)} slices: {seconds:.2f} s, engine {engine:.2f} s, stall {stall:.2f} s")
    slicer.mrmlScene.Clear()


def clicks(driver: Driver, ct: Volume) -> None:
    """From letting go of the mouse to a drawn outline, and to both scores, for five nodules."""
    lung_kji = np.argwhere(ndimage.maximum_filter(ct.voxels[::10, ::8, ::8], 3) < -700)
    inside = lung_kji[np.abs(lung_kji[:, 1:] - 32).max(axis=1) < 16]
    points_mm = ct.grid.to_ras_mm(inside[:: len(inside) // 5][:5] * (10, 8, 8))
    driver.load(with_nodules(ct, [Ball(tuple(one), 10) for one in points_mm])[0], "nodules")
    driver.wait_until(lambda: driver.session.hardware)
    driver.click(driver.ui.predictButton)
    session, added = driver.session, []
    session.added.connect(added.append)
    for count, point_mm in enumerate(points_mm, 1):
        click = partial(driver.panel.outline, Prompt.click(point_mm))
        outline, stall = timed(driver, click, lambda n=count: len(added) == n)
        rest, later_stall = timed(driver, lambda: None, lambda: not session.is_estimating)
        print(
            f"Nodule {count} on {len(ct.voxels)} slices: outline {outline:.2f} s, scores "
            f"{outline + rest:.2f} s, stall {max(stall, later_stall):.2f} s"
        )
        driver.pause(0.5)
    slicer.mrmlScene.Clear()


def box(driver: Driver) -> None:
    """From a box to a drawn outline, and to the filled form."""
    mass, session = thymoma_phantom(diameter_mm=60, spacing_mm=(1.0, 0.7, 0.7)), driver.session
    driver.load(mass.ct, "mass")
    driver.wait_until(lambda: session.hardware)
    driver.pause(0.5)
    outline, _ = timed(driver, partial(driver.panel.outline, mass.box), lambda: session.shown)
    rest, _ = timed(driver, lambda: None, lambda: not session.is_estimating)
    print(f"Mass on {mass.ct.grid.shape}: outline {outline:.2f} s, form {outline + rest:.2f} s")


def review(driver: Driver, ct: Volume) -> None:
    """Open a long list, and step through it as a reader who waits for each prediction would."""
    write_label_image(driver.folder / "0.nii.gz", ct)
    for number in range(1, CASES_LISTED):
        (driver.folder / f"{number}.nii.gz").hardlink_to(driver.folder / "0.nii.gz")
    cohort = Cohort.create(driver.folder / "cohort", "pleura")
    cohort.add(Case(str(n), driver.folder / f"{n}.nii.gz") for n in range(CASES_LISTED))
    section, workers = driver.panel.case_list, driver.session.workers
    driver.ui.caseListSection.collapsed = False
    seconds, _ = timed(
        driver,
        lambda: section.open(cohort.folder),
        lambda: section.ui.caseList.count == CASES_LISTED,
    )
    print(f"Opening {CASES_LISTED} cases: {seconds:.2f} s")

    def move(act: Callable[[], object], to: int) -> float:
        driver.wait_until(
            lambda: not any(one.is_busy for one in (workers.models, workers.files, workers.chores))
        )
        return timed(
            driver, act, lambda: section.review.current.case_id == str(to) and driver.session.shown
        )[0]

    forward = []
    for number in range(1, CASES_STEPPED + 1):
        forward.append(move(driver.panel.bars.call.finishButton.click, number))
        if number in (10, CASES_STEPPED // 2, CASES_STEPPED):
            print(f"Memory at case {number}: {resident_mb(driver):.0f} MB")
    back = [
        move(driver.panel.bars.navigation.previousButton.click, CASES_STEPPED - n)
        for n in range(1, 6)
    ]
    for title, times in (("Done, next case", forward), ("Previous case", back)):
        print(f"{title}: median {statistics.median(times):.2f} s, longest {max(times):.2f} s")


try:
    scan = read_scan(os.environ["THORAXAI_CT"]).volume
    with Driver("NoduleFGP") as panel:
        for slice_count in (100, 400):
            clicks(panel, with_slices(scan, slice_count))
    with Driver("ThymomaStage") as panel:
        box(panel)
    with Driver("PleuraAI") as panel:
        for slice_count in (64, 640):
            one_button(panel, with_slices(scan, slice_count))
        review(panel, with_slices(scan, 64))
    slicer.util.exit(0)
except Exception:
    traceback.print_exc()
    slicer.util.exit(1)
