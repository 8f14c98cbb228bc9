from pathlib import Path

import pytest

from atlas.build.recipe import Recipe
from atlas.errors import AtlasError

RECIPES = sorted((Path(__file__).parents[2] / "build").glob("*.toml"))


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.name)
def test_the_ready_recipes_take_a_download(path):
    (tier,) = Recipe.of("download.zip", file=path).tiers
    assert tier.structures == [Path.cwd() / "download.zip"] and path.stem.startswith(tier.name)


def test_options_win_and_paths_start_at_the_recipe(tmp_path):
    (path := tmp_path / "recipe.toml").write_bytes(
        b'\xef\xbb\xbf[[tiers]]\r\nstructures = ["a.csv.gz"]\r\nweight = 2\r\n[run]\r\nworkers=8\r\ndevice = "cpu"\r\n'
    )
    recipe = Recipe.of(file=path, workers=2, weight=3)
    (tier,) = recipe.tiers
    assert (tier.name, tier.structures, tier.weight) == ("a", [tmp_path / "a.csv.gz"], 3)
    assert (recipe.run.workers, recipe.run.device) == (2, "cpu")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[tiers]\n", "not a TOML recipe"),
        ("[[tiers]]\nmax_mas = 5", "tiers.0.max_mas: no such setting"),
        ('ion_types = ["[M+K]+"]', "ion_types.0: choose from"),
        ('[[tiers]]\nelements = ["Xx"]', "elements.0: choose from"),
        ('[[tiers]]\npredictions = {atlas = ["p.mgf"]}', "is taken"),
        ("[run]\nworkers = 0", "run.workers"),
        ('[[tiers]]\nstructures = ["a.csv"]\n[[tiers]]\nstructures = ["x/a.smi"]', "same name"),
        ("", "No structures"),
    ],
)
def test_a_faulty_recipe_names_the_setting(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(AtlasError, match=message):
        Recipe.of(file=tmp_path / "recipe.toml")
