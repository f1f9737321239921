"""Porcel's CT score, and the probability that follows from it at a given prevalence."""

from dataclasses import dataclass

from thoraxai.pleura.malignancy.form import CONTRAST, ENHANCED, FINDINGS, MpeForm

# The answer that scores, and its points: Porcel et al., Chest 2015;147:513.
POINTS = {
    "pleural_lesion": (True, 5),
    "liver_metastases": (True, 3),
    "abdominal_mass": (True, 3),
    "lung_lesion": (True, 3),
    "loculation": (False, 2),
    "pericardial_effusion": (False, 2),
    "cardiomegaly": (False, 2),
}
MOST_POINTS = sum(points for _, points in POINTS.values())
CUT_OFF = 7
"""This many points, or more, suggest malignancy."""


@dataclass(frozen=True)
class Study:
    """How well the cut-off did in one group of patients."""

    sensitivity: float
    specificity: float

    def probability(self, points: int, prevalence: float) -> float:
        """Bayes' rule. Only the side of the cut-off counts, as no finer figures are published."""
        if points >= CUT_OFF:
            if_malignant, if_benign = self.sensitivity, 1 - self.specificity
        else:
            if_malignant, if_benign = 1 - self.sensitivity, self.specificity
        malignant = prevalence * if_malignant
        return malignant / (malignant + (1 - prevalence) * if_benign)


ORIGINAL = Study(0.88, 0.94)
"""The authors' own validation, in 80 patients."""
OUTSIDE = Study(0.70, 0.67)
"""Sweed and Baess, Egypt J Bronchol 2019;13:710, in 123 patients."""


@dataclass(frozen=True)
class Score:
    """The points of a form, whichever way its blanks are answered."""

    lowest: int
    highest: int

    @staticmethod
    def of(form: MpeForm) -> "Score":
        """Add up the findings."""
        answers = form.to_json()
        sure = sum(points for key, (scores, points) in POINTS.items() if answers.get(key) is scores)
        open_points = sum(points for key, (_, points) in POINTS.items() if key not in answers)
        return Score(sure, sure + open_points)

    @property
    def points(self) -> int | None:
        """The score, once the form is complete."""
        return self.lowest if self.lowest == self.highest else None


def why_no_probability(form: MpeForm, prevalence: float | None) -> str | None:
    """All that keeps the score from giving a probability, if anything does."""
    blank = [item.title.lower() for item in FINDINGS if getattr(form, item.key) is None]
    if len(blank) == len(FINDINGS):
        return "The findings of the CT score have not been entered."
    reasons = [f"Not yet answered: {'; '.join(blank)}."] if blank else []
    if form.contrast != ENHANCED:
        phase = CONTRAST.text(form.contrast).lower() if form.contrast else "not known"
        reasons.append(f"The score needs routine contrast-enhanced CT, and the phase is: {phase}.")
    if prevalence is None:
        reasons.append("The prevalence of MPE at this site has not been given.")
    return " ".join(reasons) or None


def form_warnings(form: MpeForm) -> list[str]:
    """Answers that cannot all be true."""
    if form.parietal and form.pleural_lesion is False:
        return [
            "The form has parietal thickening over 1 cm, but no pleural lesion of 1 cm or more. "
            "Check it: that finding is worth 5 points."
        ]
    return []
