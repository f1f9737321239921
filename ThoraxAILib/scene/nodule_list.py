"""The nodules of the current scan: which one is selected, its marks, and what the reader sets."""

from thoraxai.lesion.prompts import Prompt
from thoraxai.nodule.measurements import CALIPERS
from thoraxai.nodule.pipeline import owner_of, separate_nodules
from thoraxai.tasks import Json
from ThoraxAILib.scene.lesion_session import LesionSession
from ThoraxAILib.scene.marks import Marks
from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.scene.overlay import Overlay


class NoduleList:
    """Follows a session's result. Call `refresh` when that may have changed."""

    def __init__(self, session: LesionSession, overlay: Overlay) -> None:
        self._session, self._overlay = session, overlay
        self.marks = Marks(on_moved=lambda calipers: self._enter(self._marked, calipers))
        self._marked: Json | None = None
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
        self._enter(self.selected, {"texture": texture})

    def reset_calipers(self) -> None:
        """Have the selected nodule's calipers follow its outline again."""
        self._enter(self.selected, dict.fromkeys(CALIPERS))

    def remove(self) -> None:
        """Take the selected nodule out of the outline, and no other piece of its label."""
        session, nodule = self._session, self.selected
        if nodule and session.outlines and not session.is_estimating:
            pieces, _ = separate_nodules(session.outlines.segments(Author.READER), keep_cores=True)
            session.replace_outline([one for one in pieces if one.label.value != nodule["label"]])

    def refresh(self) -> None:
        """Bring the marks and the overlay in line with the result."""
        nodule, shown = self.selected, self._session.shown
        if nodule is None:
            self.marks.clear()
        elif shown and shown.is_current:
            box = Prompt.box(nodule["box_ras_mm"])
            self._marked = nodule
            self.marks.show(nodule["name"], nodule["calipers_ras_mm"], box)
            if nodule["malignancy"]["fgp"] is not None:
                return self._overlay.follow(nodule["label"], nodule["malignancy"])
        return self._overlay.clear()

    def _enter(self, nodule: Json | None, changes: Json) -> None:
        if (
            (outlines := self._session.outlines) is None
            or nodule is None
            or nodule not in self.nodules
        ):
            return
        boxes = [Prompt.box(one["box_ras_mm"]) for one in self.nodules]
        entries, own = [], {}
        for entry in outlines.form.get("nodules", ()):
            if owner_of(entry, boxes) == self.nodules.index(nodule):
                own = entry
            else:
                entries.append(entry)
        changed = own | changes | {"at_ras_mm": nodule["center_ras_mm"]}
        if len(changed := {key: one for key, one in changed.items() if one is not None}) > 1:
            entries.append(changed)
        self._session.set_form({"nodules": entries} if entries else {})
