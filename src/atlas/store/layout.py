"""The names of an atlas's files, relative to its folder."""

import re

MANIFEST = "manifest.json"
MANIFEST_COPY = "manifest.backup.json"
CHECKSUMS = "checksums.sha256"
CATALOGUE = "catalogue.duckdb"
MODEL = "model"
WORK = ".atlas-build"  # there only while a build or an add is unfinished

# These follow from the manifest, and an add replaces them. Every other file is written once.
DERIVED = (CATALOGUE, CHECKSUMS, MANIFEST_COPY)

NAME_PATTERN = "^[a-z][a-z0-9_]{0,39}$"  # of tiers, libraries and predictors, which name files and columns


def as_name(text: str) -> str:
    """The nearest text that fits NAME_PATTERN."""
    name = re.sub("[^a-z0-9]+", "_", text.lower()).strip("_")
    return (name if name[:1].isalpha() else f"set_{name}")[:40].rstrip("_")


def spectra_key(predictor: str, ion_type: str) -> str:
    """Such as `atlas_m_plus_h`."""
    terms = ion_type[1 : ion_type.index("]")]
    return f"{predictor}_{as_name(terms.replace('+', ' plus ').replace('-', ' minus '))}"


def tier_folder(tier: str) -> str:
    return f"tiers/{tier}"


def library_folder(library: str) -> str:
    return f"libraries/{library}"


def shard_file(folder: str, number: int) -> str:
    return f"{folder}/shard-{number:05}.parquet"


def index_file(shard: str, key: str) -> str:
    return f"{shard.removesuffix('.parquet')}.{key}.faiss"


def rejected_file(folder: str) -> str:
    return f"{folder}/rejected.parquet"


def lookup_file(folder: str) -> str:
    return f"{folder}/lookup.parquet"


def shared_file(folder: str) -> str:
    return f"{folder}/shared.parquet"
