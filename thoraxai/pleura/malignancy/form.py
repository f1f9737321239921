"""What the reader enters: the contrast phase, Porcel's seven findings and Leung's four signs."""

from dataclasses import dataclass

from thoraxai.learning.forms import YES_OR_NO, Form, Item

ENHANCED = "enhanced"
CONTRAST = Item(
    "contrast",
    "Contrast phase",
    {ENHANCED: "Contrast-enhanced", "angiogram": "Pulmonary angiogram", "unenhanced": "Unenhanced"},
)
FINDINGS = (
    Item("pleural_lesion", "Pleural nodule, mass or thickening of 1 cm or more", YES_OR_NO),
    Item("liver_metastases", "Liver metastases", YES_OR_NO),
    Item("abdominal_mass", "Abdominal mass", YES_OR_NO),
    Item("lung_lesion", "Lung mass or nodule of 1 cm or more", YES_OR_NO),
    Item("loculation", "Loculated fluid", YES_OR_NO),
    Item("pericardial_effusion", "Pericardial effusion", YES_OR_NO),
    Item("cardiomegaly", "Cardiomegaly", YES_OR_NO),
)
"""Porcel et al., Chest 2015;147:513. Yes always means that the finding is there."""
SIGNS = (
    Item("circumferential", "Circumferential thickening", YES_OR_NO),
    Item("nodular", "Nodular thickening", YES_OR_NO),
    Item("parietal", "Parietal thickening over 1 cm", YES_OR_NO),
    Item("mediastinal", "Mediastinal pleura involved", YES_OR_NO),
)
"""Leung et al., AJR 1990;154:487. They are shown, and enter no number."""
ITEMS = (CONTRAST, *FINDINGS, *SIGNS)


@dataclass(frozen=True)
class MpeForm(Form):
    """An answer for each of `ITEMS`. None is a blank, and never a "no"."""

    items = ITEMS

    contrast: str | None = None
    pleural_lesion: bool | None = None
    liver_metastases: bool | None = None
    abdominal_mass: bool | None = None
    lung_lesion: bool | None = None
    loculation: bool | None = None
    pericardial_effusion: bool | None = None
    cardiomegaly: bool | None = None
    circumferential: bool | None = None
    nodular: bool | None = None
    parietal: bool | None = None
    mediastinal: bool | None = None


BLANK = MpeForm()
