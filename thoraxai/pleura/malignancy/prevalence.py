"""The share of a site's effusions that are malignant. There is no default."""

from thoraxai.errors import RefusalError
from thoraxai.learning.site import set_site_setting, site_settings

SETTING = "mpe_prevalence"


def checked_prevalence(value: object) -> float:
    """The value, if it is a share that leaves room for both diagnoses."""
    if not (isinstance(value, int | float) and 0 < value < 1):
        raise RefusalError(
            f"The prevalence cannot be {value!r}. Give a share above 0 and below 1, such as 0.3."
        )
    return float(value)


def parse_prevalence(text: str) -> float:
    """Read `0.3` or `30%`."""
    number, percent_sign, rest = text.strip().partition("%")
    try:
        return checked_prevalence(None if rest else float(number) / (100 if percent_sign else 1))
    except (ValueError, RefusalError) as error:
        raise RefusalError(
            f"The prevalence cannot be '{text}'. Give it as 0.3 or 30%, above 0 and below 100%."
        ) from error


def site_prevalence() -> float | None:
    """What the site has stored, if anything."""
    stored = site_settings().get(SETTING)
    return None if stored is None else checked_prevalence(stored)


def set_site_prevalence(prevalence: float | None) -> None:
    """Store it for every interface, or with None forget it."""
    set_site_setting(SETTING, None if prevalence is None else checked_prevalence(prevalence))
