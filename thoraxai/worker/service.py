"""The jobs that a worker does. It keeps its model and the current scan between them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from thoraxai.errors import RefusalError
from thoraxai.imaging.segments import Segmentation
from thoraxai.learning.library import find_model
from thoraxai.tasks import Json, Progress, Result, find_task
from thoraxai.worker.exchange import map_volume, share_segments, take_segments


class Service:
    """Each public method is a job, and takes and returns JSON. Only models need torch."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        self._folder = folder
        self._progress = progress
        self._model: tuple[object, Any] | None = None
        self._measurer: tuple[object, Callable[[Segmentation], Result]] | None = None

    def warm(self, task: str, model: str) -> Json:
        """Load a model, and say where it runs."""
        runtime = self._loaded(task, model).runtime
        return {"device": runtime.device_name, "gpu_note": runtime.unused_gpu_note()}

    def predict(self, task: str, model: str, scan: Json) -> Json:
        """Run a task's model on a shared scan."""
        loaded = self._loaded(task, model)
        result = find_task(task).predict(map_volume(scan), loaded, self._progress)
        return {
            "result": result.to_json(),
            "segments": share_segments(result.all_segments, self._folder),
        }

    def measure(self, task: str, scan: Json, segments: list[Json]) -> Json:
        """Measure the reader's segments on a shared scan."""
        volume = map_volume(scan)
        outline = take_segments(segments, volume.grid)
        if self._measurer is None or self._measurer[0] != (task, scan):
            self._measurer = (task, scan), find_task(task).measurer(volume)
        return self._measurer[1](outline).to_json()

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


def _import_torch() -> None:
    try:
        import torch  # noqa: F401
    except Exception as error:  # A broken installation can raise anything.
        raise RefusalError(
            f"PyTorch cannot be loaded ({error}). Uninstall it with "
            "slicer.util.pip_uninstall('torch') and try again. Labelling and measuring still work."
        ) from error
