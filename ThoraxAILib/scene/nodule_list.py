"""The nodules of the current scan: which one is selected, its marks, and what the reader sets."""

from thoraxai.lesion.prompts import Prompt
from thoraxai.nodule.measurements import CALIPERS
from thoraxai.tasks import Json
from ThoraxAILib.scene.lesion_session import LesionSession
from ThoraxAILib.scene.marks import Marks
from ThoraxAILib.scene.overlay import Overlay


class NoduleList:
    """Follows a session's result. Call `refresh` when that may have changed."""

    def __init__(self, session: LesionSession, overlay: Overlay) -> None:
        self._session, self._overlay = session, overlay
        self.marks = Marks(on_moved=self._enter)
        self._wanted: int | None = None
        session.added.connect(self.select)
        session.leaving.connect(lambda _scan: self.marks.clear())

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
        if nodule is None:
            self.marks.clear()
        elif shown and shown.is_current:
            box = Prompt.box(nodule["box_ras_mm"])
            self.marks.show(nodule["name"], nodule["calipers_ras_mm"], box)
            if nodule["malignancy"]["fgp"] is not None:
                return self._overlay.follow(nodule["label"], nodule["malignancy"])
        return self._overlay.clear()

    def _enter(self, changes: Json) -> None:
        outlines, nodule = self._session.outlines, self.selected
        if outlines and nodule:
            form, key = outlines.form, str(nodule["label"])
            entries = form.pop(key, {}) | changes
            if entries := {name: value for name, value in entries.items() if value is not None}:
                form[key] = entries
            self._session.set_form(form)
