"""Runs inside Slicer: opens a folder, goes to its second case and paints, noting each stroke."""

import json
import os
import time
from itertools import product
from pathlib import Path

from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.self_tests.driver import Driver

scans = Path(os.environ["THORAXAI_SCANS"])
driver = Driver("PleuraAI")
driver.panel.case_list.open(scans)
driver.wait_for_numbers(Author.MODEL)
driver.press("N")
driver.wait_until(lambda: driver.panel.case_list.review.current.case_id == "second")
driver.wait_for_numbers(Author.MODEL)
driver.press("B")
for height_mm, right_mm in product(range(-100, 100, 5), range(20, 120, 10)):
    driver.drag([(right_mm, 30, height_mm)])
    stroke = {"at": time.time(), "voxels": driver.voxel_counts(Author.READER)}
    with (scans / ".strokes").open("a") as strokes:
        strokes.write(json.dumps(stroke) + "\n")
