"""The nodules of the current scan: which one is selected, its marks, and what the reader sets."""

from thoraxai.lesion.prompts import Prompt
from thoraxai.nodule.measurements import CALIPERS
from thoraxai.tasks import Json
from thoraxai.worker.exchange import map_volume, release
from ThoraxAILib.scene.lesion_session import LesionSession
from ThoraxAILib.scene.marks import Marks
from ThoraxAILib.scene.overlay import Overlay


class NoduleList:
    """Follows a session's result. Call `refresh` when that may have changed.

    Attributes:
        wants_overlay: Whether to show where the network's filters fire on the selected nodule.
    """

    def __init__(self, session: LesionSession) -> None:
        self._session = session
        self.marks = Marks(on_moved=lambda calipers: self._enter(calipers))
        self.overlay = Overlay()
        self.wants_overlay = False
        self._wanted: int | None = None
        self._overlaid: object = None
        session.added.connect(self.select)
        session.leaving.connect(lambda _scan: self.clear())

    @property
    def nodules(self) -> list[Json]:
        """Their entries in the last result, which may be out of date."""
        shown = self._session.shown
        return shown.result["nodules"] if shown and shown.result else []

    @property
    def selected(self) -> Json | None:
        """The chosen nodule, or else the first."""
        nodules = self.nodules
        chosen = (one for one in nodules if one["label"] == self._wanted)
        return next(chosen, nodules[0] if nodules else None)

    def select(self, label_value: int) -> None:
        """Choose a nodule by its label's number."""
        self._wanted = label_value
        self._session.changed()

    def set_texture(self, texture: str | None) -> None:
        """Overrule the selected nodule's type, or with None have it measured again."""
        self._enter({"texture": texture})

    def reset_calipers(self) -> None:
        """Have the selected nodule's calipers follow its outline again."""
        self._enter(dict.fromkeys(CALIPERS))

    def remove(self) -> None:
        """Take the selected nodule out of the reader's outline."""
        if nodule := self.selected:
            self._session.remove(nodule["label"])

    def refresh(self) -> None:
        """Bring the marks and the overlay in line with the result."""
        nodule, shown = self.selected, self._session.shown
        if nodule is None or shown is None:
            return self.clear()
        if shown.is_current:
            box = Prompt.box(nodule["box_ras_mm"])
            self.marks.show(nodule["name"], nodule["calipers_ras_mm"], box)
        is_scored = shown.is_current and nodule["malignancy"]["probability"] is not None
        return self._overlay(nodule if self.wants_overlay and is_scored else None)

    def clear(self) -> None:
        """Take the marks and the overlay out of the scene."""
        self.marks.clear()
        self._overlay(None)

    def _overlay(self, nodule: Json | None) -> None:
        wanted = nodule and (nodule["label"], nodule["malignancy"])
        if wanted == self._overlaid:
            return
        self._overlaid = wanted
        self.overlay.clear()

        def answered(shared: Json) -> None:
            if shared:
                if nodule and wanted is self._overlaid:
                    self.overlay.show(map_volume(shared), f"{nodule['name']} filters")
                release(shared)

        if nodule:
            self._session.ask_overlay(nodule["label"], answered)

    def _enter(self, changes: Json) -> None:
        outlines, nodule = self._session.outlines, self.selected
        if outlines and nodule:
            form, key = outlines.form, str(nodule["label"])
            entries = form.pop(key, {}) | changes
            if entries := {name: value for name, value in entries.items() if value is not None}:
                form[key] = entries
            self._session.set_form(form)
