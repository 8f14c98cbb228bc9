"""The fields of a spectrum under all their names, turned into the one schema whatever the format."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.chem.adducts import parse_adduct
from atlas.chem.energies import NCE_REFERENCE_MZ, stated_energies
from atlas.formats.columns import (
    NUMBER,
    Columns,
    as_mask,
    as_numbers,
    as_text,
    distinct_rows,
    extract,
    first_of,
    is_list,
    note_problem,
    null_where,
)
from atlas.formats.notations import fill_smiles
from atlas.formats.peak_lists import check_peaks, number_lists, to_lists
from atlas.spectra.peaks import flatten, owners
from atlas.spectra.schema import SPECTRA

# Each field's keys (see `key_of`), best first.
FIELDS = {
    field: tuple(keys.split())
    for field, keys in {
        "molecule_id": "moleculeid",
        "feature_id": "featureid",
        "spectrum_id": "spectrumid accession db identifier id title",
        "scan": "scans scan scannumber",
        "precursor_mz": "precursormz pepmass precursor precursormass selectedionmz parent",
        "adduct": "adduct precursortype adducttype iontype adductionname ion",
        "ion_mode": "polarity ionmode ionizationmode ionisationmode",
        "charge": "charge precursorcharge",
        "ms_level": "mslevel spectrumtype mstype",
        "mzs": "mzs ms2mzs mzarray mzvalues mz",
        "intensities": "intensities ms2normalizedintensities ms2intensities intensityarray intensity "
        "relativeintensity sqrtintensities sqrtintensity",
        "peaks": "peaks spectrum peaksjson",
        "intensity_scale": "intensityscale",
        "energies_ev": "collisionenergiesev collisionenergyev",
        "energy": "collisionenergyorig collisionenergy collisionenergies energy ce",
        "nce": "nce normalizedcollisionenergy",
        "energy_unit": "collisionenergyorigunits",
        "instrument": "instrumenttype instrument sourceinstrument instrumentation",
        "seconds": "retentiontimes rtinseconds retentiontime rt",
        "minutes": "rtinminutes",
        "smiles": "smiles normalizedsmiles canonicalsmiles",
        "inchi": "inchi",
        "formula": "formula molecularformula",
        "name": "name compoundname",
        "source": "ingestlib source",
        "other": "fold problem comment comments numpeaks frags",
    }.items()
}
KEYS = frozenset(key for keys in FIELDS.values() for key in keys)

NO_PRECURSOR = "no precursor m/z"  # given last, as predictions can do without one

_ADDUCT_ENDING_NAME = r"\s(?P<value>\[?\d?M[+-][A-Za-z0-9+-]+\]?\d?[+-]?)$"  # how GNPS gives it


def to_spectra(columns: Columns, rows: np.ndarray, files: pa.Array, *, many_files: bool) -> pa.RecordBatch:
    """A batch in the SPECTRA schema from columns named by their keys. `files` names each record's file."""
    size = len(rows)

    def label(field: str) -> pa.Array:
        return first_of(columns, FIELDS[field], size)

    def text(field: str) -> pa.Array:
        return first_of(columns, FIELDS[field], size, read=as_text)

    def number_as_id(field: str) -> pa.Array:
        return null_where(stated := text(field), pc.equal(stated, "-1"))

    problems = first_of(columns, ["problem"], size)
    level = extract(label("ms_level"), r"(?i)^(?:ms)?(?P<value>[13-9])(?:\.0)?$")
    problems = note_problem(
        problems, as_mask(level.is_valid()), pc.binary_join_element_wise("an MS", level, " spectrum, not MS2", "")
    )
    square_rooted = as_mask(pc.equal(pc.ascii_lower(label("intensity_scale")), "sqrt"))
    if "frags" in columns:  # the mark of the ICEBERG atlas, whose model learns square roots
        square_rooted = square_rooted | as_mask(columns["frags"].is_valid())
    mzs, intensities, problems = check_peaks(columns["mzs"], columns["intensities"], square_rooted, problems)

    stated_precursor = label("precursor_mz")
    precursors = as_numbers(extract(stated_precursor, r"^[(\[]?(?P<value>[^\s;/)\]]*\d),?(?:$|[\s;/)\]])"))
    has_precursor = (precursors > 0) & np.isfinite(precursors)

    names = label("name")
    charges = pc.coalesce(label("charge"), extract(stated_precursor, r"\s(?P<value>\d[+-])$"))
    spellings, positions = distinct_rows(
        label("adduct"), extract(names, _ADDUCT_ENDING_NAME), text("ion_mode"), charges
    )
    adducts, polarities, adduct_problems = zip(*(_ion(*spelling) for spelling in spellings), strict=True)

    problems = pc.coalesce(problems, pa.array(adduct_problems, pa.string()).take(positions))
    problems = note_problem(problems, as_mask(stated_precursor.is_null()), NO_PRECURSOR)
    problems = note_problem(problems, ~has_precursor, "the precursor m/z is not a positive number")

    features = number_as_id("feature_id")
    if many_files:  # every run numbers its features from 1
        features = pc.binary_join_element_wise(files, features, ":")
    times = _seconds(label("seconds"), label("minutes"))
    return pa.record_batch(
        {
            "row": rows,
            "molecule_id": pc.coalesce(text("molecule_id"), features),
            "spectrum_id": pc.coalesce(text("spectrum_id"), number_as_id("scan"), names),
            "precursor_mz": pa.array(precursors, mask=~has_precursor),
            "adduct": pa.array(adducts, pa.string()).take(positions),
            "polarity": pa.array(polarities, pa.int8()).take(positions),
            "mzs": mzs,
            "intensities": intensities,
            "collision_energies_ev": _energies(columns, precursors),
            "instrument": label("instrument"),
            "retention_time_s": pa.array(times, mask=~(times >= 0)),
            "smiles": fill_smiles(label("smiles"), label("inchi")),
            "formula": label("formula"),
            "name": names,
            "source": pc.coalesce(label("source"), files),
            "fold": first_of(columns, ["fold"], size),
            "problem": problems,
        },
        schema=SPECTRA,
    )


def _ion(adduct: str, name_ending: str, ion_mode: str, charge: str) -> tuple[str | None, int | None, str | None]:
    """The canonical adduct, the polarity, and what is wrong with them."""
    mode = ion_mode.lower()
    polarity = -1 if re.search(r"^n$|neg|-1?$", mode) else 1 if re.search(r"^p$|pos|\+|^1", mode) else 0
    if adduct and "?" not in adduct:
        try:
            ion = parse_adduct(adduct[:100], polarity)
        except ValueError as error:
            return None, polarity or None, str(error)
        return ion.name, ion.polarity, None
    if name_ending and (named := _ion(name_ending, "", ion_mode, charge))[0]:
        return named
    # Tools write the charge as 1 or 1+ in negative mode too, so it counts last, and only with a sign.
    signs = adduct[-1:] if adduct[-1:] in ("+", "-") else charge
    polarity = polarity or (-1 if "-" in signs else 1 if "+" in signs else 0)
    if polarity and (size := charge.strip("+-")) in ("2", "3", "4"):
        return parse_adduct(f"[M+{size}H]{size}+" if polarity > 0 else f"[M-{size}H]{size}-").name, polarity, None
    return None, polarity or None, None


def _energies(columns: Columns, precursors: np.ndarray) -> pa.Array:
    """A file's own reading in eV where it has one, and else ours of its text."""
    size = len(precursors)
    listed = [columns[key] for key in FIELDS["energies_ev"] if key in columns and is_list(columns[key])]
    as_written = {key: column for key, column in columns.items() if not (listed and key in FIELDS["energies_ev"])}
    spellings, positions = distinct_rows(
        *(first_of(as_written, FIELDS[field], size) for field in ("energies_ev", "energy", "nce")),
        first_of(columns, FIELDS["energy_unit"], size, read=as_text),
    )
    readings = [
        stated_energies(ev, "eV") if ev else stated_energies(text, unit) if text else stated_energies(nce, "NCE")
        for ev, text, nce, unit in spellings
    ]
    values, offsets = flatten(pa.array([values for values, _ in readings], pa.list_(pa.float64())).take(positions))
    scales = np.where(np.array([normalised for _, normalised in readings])[positions], precursors / NCE_REFERENCE_MZ, 1)
    energies = _known_energies(values * scales[owners(offsets)], offsets)
    return pc.coalesce(_known_energies(*number_lists(listed[0])), energies) if listed else energies


def _known_energies(values: np.ndarray, offsets: np.ndarray) -> pa.Array:
    values = np.abs(values)
    known = (values > 0) & (values < 1e6)
    counts = np.bincount(owners(offsets)[known], minlength=len(offsets) - 1)
    return to_lists(values[known].astype(np.float32), counts, null_if_empty=True)


def _seconds(seconds: pa.Array, minutes: pa.Array) -> np.ndarray:
    text = pc.coalesce(seconds, minutes)
    in_minutes = as_mask(pc.match_substring(text, "min", ignore_case=True))
    in_minutes |= as_mask(seconds.is_null()) & ~as_mask(pc.match_substring(text, "s", ignore_case=True))
    return as_numbers(extract(text, f"^(?P<value>{NUMBER})")) * np.where(in_minutes, 60, 1)
