"""Runs inside Slicer: opens the module, and notes which case and outline it comes back with."""

import json
import os
from pathlib import Path

import slicer

from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.self_tests.driver import Driver

try:
    driver = Driver("PleuraAI")
    driver.wait_for_numbers(Author.READER)
    review = driver.panel.case_list.review
    outcome = {
        "case": review.current.case_id,
        "voxels": driver.voxel_counts(Author.READER),
        "problems": review.cases.cohort.problems,
    }
    Path(os.environ["THORAXAI_OUTCOME"]).write_text(json.dumps(outcome))
finally:
    slicer.util.exit()
