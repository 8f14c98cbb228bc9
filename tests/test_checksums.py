import hashlib
import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BUNDLED = ROOT / "src/atlas/models/bundled"


@pytest.mark.parametrize(("listing", "folder"), [("models", BUNDLED), ("examples", ROOT / "src/atlas/examples")])
def test_the_bundled_files_are_those_listed(listing, folder):
    lines = (ROOT / "checksums" / f"{listing}.sha256").read_text().splitlines()
    listed = {ROOT / name: digest for digest, name in map(str.split, lines)}
    assert listed == {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}


def test_the_bundled_models_fit_in_15_mb():
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) <= 15e6


def test_the_published_card_is_that_of_the_bundled_weights():
    published = json.loads((ROOT / "manifests/bundled-models.json").read_text())
    assert published["training"] == json.loads((BUNDLED / "card.json").read_text())
