"""Cases from a sheet, as people keep them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from thoraxai.cohort.cases import Case, scan_name
from thoraxai.cohort.sheet_files import Cell, Sheet, read_sheet
from thoraxai.cohort.vocabulary import (
    BASES,
    CLINICAL_TERMS,
    STANDARD_COLUMNS,
    VOCABULARIES,
    YES_OR_NO,
    ClinicalValue,
    Diagnosis,
    Task,
    Terms,
    clinical_value,
    plain,
)
from thoraxai.errors import RefusalError

HEADERS = {
    "case": "case id, id, case no, case number, case name, study id",
    "image": "image path, image file, path, file, file name, file path, scan, scan path, CT, "
    "CT path, volume path, DICOM, DICOM folder, DICOM path, folder",
    "series": "series number, series no, series UID, series instance UID",
    "mask": "mask path, mask file, segmentation, segmentation path, seg, label path, label file",
    "patient": "patient id, patient no, patient number, subject, subject id, PID, MRN",
    "diagnosis": "confirmed diagnosis, final diagnosis, Dx, label, class, ground truth, truth",
    "basis": "diagnosis basis, basis of diagnosis, confirmed by, confirmation, reference standard",
    "age": "age years, age y, age yrs, age in years, patient age",
    "sex": "gender, patient sex",
    "smoking": "smoker, smoking status, smoking history",
    "myasthenia": "myasthenia gravis, MG",
    "who_type": "WHO, WHO class, WHO classification, WHO subtype, WHO histological type",
}
IDENTIFYING_HEADER = re.compile(
    r"name|birth|dob$|accession|address|phone|email|initials|postcode|zipcode|insurance|mrn|ssn$"
    r"|(hospital|record|nhs|patient|national)(id|no$|number)|(?<!fl)(?<!liq)uid$|^id$"
)
UNKNOWN = Terms({"": "NA, N/A, #N/A, NaN, null, unknown, not known, missing, ?"})
AGE_UNIT = re.compile(r"^0+(?=\d)|\s*(y|yr|yrs|years?)$", re.IGNORECASE)


def cases_from_sheet(path: Path | str, task: Task | str) -> list[Case]:
    """A case for each row of a CSV, TSV or Excel file. Relative paths start at the file.

    Raises:
        RefusalError: If a value is unknown or ambiguous, with its row and column.
    """
    path, task = Path(path), Task(task)
    roles = Terms(HEADERS | {"diagnosis": f"{HEADERS['diagnosis']},{VOCABULARIES[task].headers}"})

    def header_score(titles: list[str]) -> int:
        found = set(map(roles.find, titles))
        return len(found - {None}) if "image" in found else 0

    sheet = read_sheet(path, header_score)
    columns = _columns(sheet.header, roles)
    paths = _Paths(path.absolute().parent)
    first_rows: dict[str, tuple[int, Case]] = {}
    for number, cells in sheet.rows.items():
        if [cell.text for cell in cells] == sheet.header:
            continue
        case = _Row(sheet, columns, number, task).case(paths)
        first, same_id = first_rows.setdefault(case.id, (number, case))
        if same_id != case:
            raise RefusalError(
                f"Rows {first} and {number} are both case '{case.id}'. "
                "Give each its own id in a column 'case'."
            )
    if not first_rows:
        raise RefusalError(f"{path.name} has no rows below its header.")
    return [case for _, case in first_rows.values()]


def _columns(header: list[str], roles: Terms) -> dict[str, int]:
    """Where each role is, and each of the site's own columns that identifies nobody."""
    columns: dict[str, int] = {}
    spelled_out = set(map(plain, header))
    for index, title in enumerate(header):
        role = roles.find(title)
        if role and plain(role) != plain(title) and plain(role) in spelled_out:
            if role in ("case", "patient", "image", "mask"):
                continue
            role = None
        if not role and (not title or IDENTIFYING_HEADER.search(plain(title))):
            continue
        name = role or " ".join(title.casefold().split())
        if name in columns:
            raise RefusalError(
                f"The columns '{header[columns[name]]}' and '{title}' both mean {name}. "
                "Rename or remove one."
            )
        columns[name] = index
    return columns


class _Paths:
    """Finds the files that a sheet names, even one written on Windows and read elsewhere."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written_as: dict[Path, PureWindowsPath] = {}

    def find(self, text: str) -> Path:
        written = PureWindowsPath(text.strip('"'))
        path = Path(written.as_posix())
        if not written.drive or path.exists():
            return self._folder / (path.expanduser() if path.parts[:1] == ("~",) else path)
        parts = written.parts[1:]
        tails = (self._folder.joinpath(*parts[start:]) for start in range(len(parts)))
        path = next(filter(Path.exists, tails), path)
        if self._written_as.setdefault(path, written) != written:
            raise RefusalError(
                f"Only {path} is here, for both this path and {self._written_as[path]}. "
                "Write the paths relative to the sheet."
            )
        return path


class _Row:
    """Reads the cells of one row by their role."""

    def __init__(self, sheet: Sheet, columns: dict[str, int], number: int, task: Task) -> None:
        self._sheet, self._columns, self._number = sheet, columns, number
        self._vocabulary = VOCABULARIES[task]
        self._cells = sheet.rows[number]
        if sheet.delimiter and any(cell.text for cell in self._cells[len(sheet.header) :]):
            raise RefusalError(
                f"Row {number} has more cells than the header. "
                f"Put quotes around a value that holds '{sheet.delimiter}'."
            )

    def case(self, paths: _Paths) -> Case:
        with self._cell("image") as cell:
            if not cell.text:
                raise RefusalError("It is empty. Give the scan's path, or remove the row.")
            image = paths.find(cell.text)
        with self._cell("mask") as cell:
            mask = paths.find(cell.text) if cell.text else None
        with self._cell("case") as cell:
            if "case" in self._columns and not cell.text:
                raise RefusalError("It is empty. Give the case an id.")
            case_id = cell.text or scan_name(image)
        names = [name for name in self._columns if name in STANDARD_COLUMNS or name not in HEADERS]
        clinical = {name: self._clinical(name) for name in names}
        return Case(
            id=case_id,
            image=image,
            series=self._code("series") or None,
            mask=mask,
            patient_id=self._text("patient") or None,
            diagnosis=self._diagnosis(),
            clinical={name: value for name, value in clinical.items() if value is not None},
            named_after_file="case" not in self._columns,
        )

    @contextmanager
    def _cell(self, name: str) -> Iterator[Cell]:
        """Yield a cell, empty if its value is unknown, and put its place before any refusal."""
        index = self._columns.get(name, len(self._cells))
        cell = self._cells[index] if index < len(self._cells) else Cell("")
        try:
            yield Cell("") if name != "case" and UNKNOWN.find(cell.text) == "" else cell
        except RefusalError as error:
            title = self._sheet.header[index]
            raise RefusalError(f"Row {self._number}, column '{title}': {error}") from error

    def _text(self, name: str) -> str:
        with self._cell(name) as cell:
            return cell.text

    def _code(self, name: str) -> str:
        """Text in which 1.0 is 1, as pandas writes the codes of a column that has blanks."""
        return re.sub(r"^(\d+)[.,]0+$", r"\1", self._text(name))

    def _clinical(self, name: str) -> ClinicalValue | None:
        code = self._code(name)
        with self._cell(name) as cell:
            if not cell.text:
                return None
            if name in CLINICAL_TERMS:
                return clinical_value(name, code)
            if name == "age":
                cell = Cell(AGE_UNIT.sub("", cell.text), cell.number)
            number = self._sheet.number(cell)
            return clinical_value(name, " ".join(cell.text.split()) if number is None else number)

    def _diagnosis(self) -> Diagnosis | None:
        text, basis = self._code("diagnosis"), self._text("basis")
        with self._cell("diagnosis"):
            value, implied = self._diagnosis_value(text) if text else (None, None)
        with self._cell("basis"):
            if value is None:
                if basis:
                    raise RefusalError(f"'{basis}' confirms nothing, as there is no diagnosis.")
                return None
            diagnosis = Diagnosis(value, BASES.find(basis) or basis if basis else implied)
            self._vocabulary.check(diagnosis, basis_needed=False)
            return diagnosis

    def _diagnosis_value(self, text: str) -> tuple[str, str | None]:
        """The diagnosis, and its basis where the word is a benign effusion's cause."""
        diagnoses = self._vocabulary.diagnoses
        title = self._sheet.header[self._columns["diagnosis"]]
        if diagnoses.find(title) == "malignant" and (answer := YES_OR_NO.find(text)):
            return "malignant" if answer == "yes" else "benign", None
        if (cause := BASES.find(text)) in self._vocabulary.benign_causes:
            return "benign", cause
        return diagnoses.parse(text), None
