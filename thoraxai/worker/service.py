"""The jobs that a worker does. It keeps its models and the current scan between them."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from thoraxai.cohort.agreement import measure_agreement
from thoraxai.cohort.cases import Case
from thoraxai.cohort.checks import check_scans
from thoraxai.cohort.discovery import cases_from_folder
from thoraxai.cohort.folder import Cohort
from thoraxai.cohort.predictions import Model
from thoraxai.cohort.scans import Fingerprint, read_case
from thoraxai.cohort.sheets import cases_from_sheet
from thoraxai.errors import RefusalError
from thoraxai.imaging.segments import Segmentation
from thoraxai.imaging.validation import check_ct
from thoraxai.imaging.volume import Volume
from thoraxai.learning.library import find_model
from thoraxai.lesion.outlining import add_lesion
from thoraxai.lesion.prompts import Prompt
from thoraxai.tasks import Explained, Given, Json, Measurer, Progress, Result, find_task, load_model
from thoraxai.worker.exchange import (
    discard_segments,
    map_volume,
    share_scan,
    share_segments,
    take_label,
    take_segments,
)
from thoraxai.worker.site_jobs import SiteJobs


class Service(SiteJobs):
    """Each public method is a job, and takes and returns JSON. Only models need torch."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        self._folder = folder
        self._progress = progress
        self._models: dict[str, tuple[object, Any]] = {}
        self._measurer: tuple[object, Measurer] | None = None
        self._second_scan: tuple[Json, Volume] | None = None
        self._cohort: tuple[str, Cohort] | None = None

    def warm(self, task: str, outliner: str, estimator: str | None) -> Json:
        """Load a task's models, and say where they run. A faulty estimator is left for later."""
        loaded = self._loaded(find_task(task).outliner, outliner)
        columns = {}
        if estimator:
            with contextlib.suppress(RefusalError):
                columns = self._loaded(find_task(task).estimator, estimator).clinical_columns
        return {
            "clinical": columns,
            "device": loaded.runtime.device_name,
            "gpu_note": loaded.runtime.unused_gpu_note(),
            "sha256": loaded.identity["sha256"],
        }

    def predict(self, task: str, model: str, scan: Json) -> Json:
        """Run a task's model on a shared scan. A case's prediction is kept in its cohort."""
        loaded, volume = self._loaded(find_task(task).outliner, model), map_volume(scan)
        if origin := scan.get("case"):
            cohort, case_id = self._opened(origin["cohort"]), origin["id"]
            stored = cohort.prediction(case_id)
            if stored and stored.is_current(cohort.case(case_id), Model.of(loaded.identity)):
                return self._answer(stored.result, stored.all_segments(volume.grid))

        predict = find_task(task).predict
        assert predict is not None
        result = predict(volume, loaded, self._progress)
        result_json = _to_json(result, scan)
        if origin:
            try:
                self._keep(origin, result, result_json, loaded.identity)
            except RefusalError as refusal:
                result_json["warnings"].append(f"This prediction was not saved. {refusal}")
        return self._answer(result_json, result.all_segments)

    def outline(
        self, model: str, scan: Json, prompt: Json, label: list[Any], segments: list[Json]
    ) -> Json:
        """Outline one more lesion beside `segments`; or else say, as `miss`, why there is none."""
        volume, outlined = _take(scan, segments)
        outliner = self._loaded("lesion", model)
        self._progress(0.5, "Outlining")
        segment, miss = add_lesion(volume, Prompt(**prompt), outliner, take_label(label), outlined)
        found = Segmentation(volume.grid, () if miss else (segment,))
        return self._answer(
            {"models": [outliner.identity], "warnings": outliner.cautions(volume)}, found
        ) | {"miss": miss}

    def measure(self, task: str, scan: Json, segments: list[Json], given: Json) -> Json:
        """Measure segments on a shared scan. `given` has the fields of `tasks.Given`."""
        return self._measured(task, scan, segments, given)[1]

    def keep(
        self, task: str, scan: Json, segments: list[Json], given: Json, model: Json, reader: str
    ) -> Json:
        """Store what a lesion model drew where a reader pointed, as a prediction of the case."""
        result, result_json = self._measured(task, scan, segments, given)
        result_json["models"].insert(0, model)
        self._keep(scan["case"], result, result_json | {"pointed_by": reader}, model)
        return {}

    def overlay(self, task: str, scan: Json, segments: list[Json], given: Json, label: int) -> Json:
        """Share where the model looked at one finding; nothing if it did not."""
        result, _ = self._measured(task, scan, segments, given)
        heat = result.overlay(label) if isinstance(result, Explained) else None
        return share_scan(heat, (), self._folder) if heat else {}

    def read_case(self, cohort: str, case_id: str) -> Json:
        """Read a case's scan, as the command line would, and share it."""
        case = self._opened(cohort).case(case_id)
        scan = read_case(case)
        check_ct(scan.volume)
        origin = {
            "cohort": cohort,
            "id": case_id,
            "source": scan.source,
            "fingerprint": asdict(Fingerprint.of(case)),
        }
        return share_scan(scan.volume, scan.warnings, self._folder) | {"case": origin}

    def add_cases(self, cohort: str, source: str | Mapping[str, Sequence[str]]) -> Json:
        """Add a folder of scans, a sheet, or DICOM files by case id."""
        opened = self._opened(cohort)
        if not isinstance(source, str):
            cases = [Case.from_dicom_files(case_id, files) for case_id, files in source.items()]
        elif Path(source).is_dir():
            cases = cases_from_folder(source, opened.task)
        else:
            cases = cases_from_sheet(source, opened.task)
        added = opened.add(cases)
        return {"count": len(added.case_ids), "remarks": added.remarks}

    def check_cases(self, cohort: str) -> Json:
        """Why each unreadable case is so, by id."""
        opened = self._opened(cohort)
        opened.refresh()
        return {check.case_id: check.problem for check in check_scans(opened) if check.problem}

    def agreement(self, cohort: str) -> Json:
        """Dice and kappa between the readers and with the model, in words."""
        opened = Cohort.open(cohort)
        lines = [line for pair in measure_agreement(opened) for line in pair.lines()]
        return {"lines": (lines or ["No case has been finished yet."]) + opened.problems}

    def _answer(self, result_json: Json, segments: Segmentation) -> Json:
        return {"result": result_json, "segments": share_segments(segments, self._folder)}

    def _opened(self, folder: str) -> Cohort:
        if self._cohort is None or self._cohort[0] != folder:
            self._cohort = folder, Cohort.open(folder)
        return self._cohort[1]

    def _measured(
        self, task: str, scan: Json, segments: list[Json], given: Json
    ) -> tuple[Result, Json]:
        """A model that cannot be used costs the reader its estimate, and not the measurements."""
        volume, outline = _take(scan, segments)
        if self._measurer is None or self._measurer[0] != (task, scan):
            self._measurer = (task, scan), find_task(task).measurer(volume)
        measure, refusals = self._measurer[1], []
        entered = Given(
            form=given["form"],
            box=given["box"] and Prompt(**given["box"]),
            second_scan=given["second_scan"] and self._mapped(given["second_scan"]),
            clinical=self._clinical(scan) or given["clinical"],
            blind=given["blind"],
        )
        result = None
        if given["model"]:
            try:
                result = measure(
                    outline,
                    replace(entered, model=self._loaded(find_task(task).estimator, given["model"])),
                )
            except RefusalError as refusal:
                refusals.append(str(refusal))
        result = result or measure(outline, entered)
        result_json = _to_json(result, scan)
        return result, result_json | {"warnings": [*refusals, *result_json["warnings"]]}

    def _clinical(self, scan: Json) -> Json:
        if not (origin := scan.get("case")):
            return {}
        cohort = self._opened(origin["cohort"])
        cohort.refresh()
        return dict(cohort.case(origin["id"]).clinical)

    def _mapped(self, shared: Json) -> Volume:
        """The same object for the same scan, so that a measurer can keep what it made of it."""
        if self._second_scan is None or self._second_scan[0] != shared:
            self._second_scan = shared, map_volume(shared)
        return self._second_scan[1]

    def _keep(self, origin: Json, result: Result, result_json: Json, identity: Json) -> None:
        self._opened(origin["cohort"]).save_prediction(
            origin["id"],
            result.segmentation,
            result_json,
            Model.of(identity),
            extra=result.all_segments.segments[len(result.segmentation.segments) :],
            scan=Fingerprint(**origin["fingerprint"]),
        )

    def _loaded(self, kind: str, name: str) -> Any:
        path = find_model(name)
        key = path, path.stat().st_mtime_ns
        if kind not in self._models or self._models[kind][0] != key:
            self._progress(0.0, "Loading the model")
            _import_torch()
            model = load_model(kind, path)
            model.warm_up()
            self._models[kind] = key, model
        return self._models[kind][1]


def _take(scan: Json, segments: list[Json]) -> tuple[Volume, Segmentation]:
    """The reader may have left the scan since, and its segments must not stay behind then."""
    try:
        volume = map_volume(scan)
        return volume, take_segments(segments, volume.grid)
    finally:
        discard_segments(segments)


def _to_json(result: Result, scan: Json) -> Json:
    result_json = result.to_json()
    return result_json | {"warnings": [*scan["warnings"], *result_json["warnings"]]}


def _import_torch() -> None:
    try:
        import torch  # noqa: F401
    except Exception as error:  # A broken installation can raise anything.
        raise RefusalError(
            f"PyTorch cannot be loaded ({error}). Uninstall it with "
            "slicer.util.pip_uninstall('torch') and try again. Labelling and measuring still work."
        ) from error
