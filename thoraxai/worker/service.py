"""The jobs that a worker does. It keeps its model and the current scan between them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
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
from thoraxai.learning.library import find_model
from thoraxai.tasks import Json, Progress, Result, find_task
from thoraxai.worker.exchange import map_volume, share_scan, share_segments, take_segments


class Service:
    """Each public method is a job, and takes and returns JSON. Only models need torch."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        self._folder = folder
        self._progress = progress
        self._model: tuple[object, Any] | None = None
        self._measurer: tuple[object, Callable[[Segmentation], Result]] | None = None
        self._cohort: tuple[str, Cohort] | None = None

    def warm(self, task: str, model: str) -> Json:
        """Load a model, and say where it runs."""
        loaded = self._loaded(task, model)
        return {
            "device": loaded.runtime.device_name,
            "gpu_note": loaded.runtime.unused_gpu_note(),
            "sha256": loaded.identity["sha256"],
        }

    def predict(self, task: str, model: str, scan: Json) -> Json:
        """Run a task's model on a shared scan. A case's prediction is kept in its cohort."""
        loaded, volume = self._loaded(task, model), map_volume(scan)
        identity = Model(loaded.identity["name"], loaded.identity["sha256"])
        origin = scan.get("case")
        if origin:
            cohort, case_id = self._opened(origin["cohort"]), origin["id"]
            stored = cohort.prediction(case_id)
            if stored and stored.is_current(cohort.case(case_id), identity):
                return self._answer(stored.result, stored.all_segments(volume.grid))

        result = find_task(task).predict(volume, loaded, self._progress)
        result_json = _to_json(result, scan)
        if origin:
            extra = result.all_segments.segments[len(result.segmentation.segments) :]
            read_as = Fingerprint(**origin["fingerprint"])
            try:
                cohort.save_prediction(
                    case_id, result.segmentation, result_json, identity, extra=extra, scan=read_as
                )
            except RefusalError as refusal:
                result_json["warnings"].append(f"This prediction was not saved. {refusal}")
        return self._answer(result_json, result.all_segments)

    def measure(self, task: str, scan: Json, segments: list[Json]) -> Json:
        """Measure the reader's segments on a shared scan."""
        volume = map_volume(scan)
        outline = take_segments(segments, volume.grid)
        if self._measurer is None or self._measurer[0] != (task, scan):
            self._measurer = (task, scan), find_task(task).measurer(volume)
        return _to_json(self._measurer[1](outline), scan)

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

    def _loaded(self, task: str, name: str) -> Any:
        path = find_model(name)
        key = task, path, path.stat().st_mtime_ns
        if self._model is None or self._model[0] != key:
            self._progress(0.0, "Loading the model")
            _import_torch()
            model = find_task(task).load_model(str(path))
            model.warm_up()
            self._model = key, model
        return self._model[1]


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
