"""Runs inside Slicer: every module's self-tests, with the outcome in a file.

Slicer exits with 0 if it never ran the script, so the caller counts the tests that ran.
"""

import json
import os
import unittest
from importlib import import_module
from pathlib import Path

import slicer

MODULES = ["PleuraAI", "ThymomaStage", "NoduleFGP"]

loader = unittest.TestLoader()
loader.testNamePatterns = os.environ.get("THORAXAI_SELF_TESTS", "*").split()
classes = [getattr(import_module(name), f"{name}Test") for name in MODULES]
suite = unittest.TestSuite(one(name) for one in classes for name in loader.getTestCaseNames(one))
result = unittest.TextTestRunner(verbosity=2).run(suite)
problems = [text for _, text in result.errors + result.failures + result.skipped]
outcome = {"ran": result.testsRun, "problems": problems}
Path(os.environ["THORAXAI_OUTCOME"]).write_text(json.dumps(outcome))
slicer.util.exit(1 if problems else 0)
