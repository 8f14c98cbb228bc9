import subprocess
import sys
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from rdkit import Chem

from atlas import Atlas, AtlasError, read_spectra
from atlas.build.pipeline import add_to_atlas, build_atlas
from atlas.build.recipe import Recipe
from atlas.chem.adducts import parse_adduct
from atlas.chem.formulas import formula_mass, parse_formula
from atlas.formats.tables import write_table
from atlas.models.evidence import CHANNELS
from atlas.query import fusion, pooling
from atlas.query.channels import analog
from atlas.query.channels.fingerprint import score_bits
from atlas.query.channels.fragments import explain
from atlas.query.channels.prior import LATER_TIER_WEIGHT
from atlas.query.options import RankOptions
from atlas.query.pooling import iter_pools
from atlas.spectra.tolerance import HIGH_RESOLUTION
from atlas.structures.fingerprint_bits import FINGERPRINT_BITS, fingerprint_words, unpack_bits
from atlas.structures.fingerprints import fingerprint
from atlas.structures.standardise import standardise
from atlas.structures.tautomers import tautomer_hash

ISOMERS = {  # C9H11NO2
    "phenylalanine": "NC(Cc1ccccc1)C(=O)O",
    "benzocaine": "CCOC(=O)c1ccc(N)cc1",
    "ethenzamide": "CCOc1ccccc1C(N)=O",
}
LATER_ISOMERS = {"metolcarb": "CNC(=O)Oc1cccc(C)c1", "methyl anthranilate": "CNc1ccccc1C(=O)OC"}
TYROSINE = "NC(Cc1ccc(O)cc1)C(=O)O"
PHENYLALANINE_PEAKS = {77.0386: 0.1, 103.0542: 0.4, 120.0808: 1.0, 131.0491: 0.1}
BENZOCAINE_PEAKS = {65.0386: 0.2, 94.0651: 0.8, 120.0444: 0.6, 138.0550: 1.0}
OXYGEN = 15.99491


def spectrum(smiles, peaks, adduct="[M+H]+", molecule_id="query", ppm=0.0):
    return {
        "molecule_id": molecule_id,
        "smiles": smiles,
        "adduct": adduct,
        "precursor_mz": parse_adduct(adduct).mz(standardise(smiles).search_mass) * (1 + ppm * 1e-6),
        "mzs": list(peaks),
        "intensities": list(peaks.values()),
    }


PHENYLALANINE = pa.Table.from_pylist([spectrum(ISOMERS["phenylalanine"], PHENYLALANINE_PEAKS)])
BENZOCAINE = pa.Table.from_pylist([spectrum(ISOMERS["benzocaine"], BENZOCAINE_PEAKS)])


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    """Two tiers. The library has benzocaine, ethenzamide in the other polarity, and tyrosine but no phenylalanine."""
    work = tmp_path_factory.mktemp("fusion")
    first = {"name": list(ISOMERS), "smiles": list(ISOMERS.values()), "PubMed_Count": [0, 9, 99999]}
    write_table(pa.table(first), work / "first.csv")
    write_table(pa.table({"name": list(LATER_ISOMERS), "smiles": list(LATER_ISOMERS.values())}), work / "later.csv")
    library = [
        spectrum(ISOMERS["benzocaine"], BENZOCAINE_PEAKS),
        spectrum(ISOMERS["ethenzamide"], {93.0346: 1.0, 121.0659: 0.5}, "[M-H]-"),
        spectrum(TYROSINE, {mz + OXYGEN: height for mz, height in PHENYLALANINE_PEAKS.items()}),
    ]
    write_table(pa.Table.from_pylist(library), work / "library.parquet")
    build_atlas(work / "atlas", Recipe.of(work / "first.csv", library=work / "library.parquet", workers=1))
    add_to_atlas(work / "atlas", Recipe.of(work / "later.csv", workers=1))
    return Atlas.open(work / "atlas")


def ranked(atlas, queries, **options):
    return atlas.rank(queries, **options).to_pandas().set_index("name")


def test_library_matches_own_spectra_and_has_no_evidence_for_the_rest(atlas):
    result = ranked(atlas, BENZOCAINE, channels="library")
    assert result.index[0] == "benzocaine"
    assert result.library_score.dropna().to_dict() == {"benzocaine": pytest.approx(1, abs=1e-3)}
    assert set(result.index[result.library_member == 1]) == {"benzocaine", "ethenzamide"}
    assert ranked(atlas, PHENYLALANINE).library_score["benzocaine"] == 0


def test_analog_credits_the_candidate_most_like_a_hit_found_by_neutral_losses(atlas):
    result = ranked(atlas, PHENYLALANINE, channels="analog")
    assert result.index[0] == "phenylalanine"
    assert result.analog_hit.to_numpy() == pytest.approx(1, abs=1e-3)
    own, hit = (unpack_bits(words_of(smiles))[0] for smiles in (ISOMERS["phenylalanine"], TYROSINE))
    alike = (own & hit).sum() / (own | hit).sum()
    assert result.analog_best["phenylalanine"] == pytest.approx(alike, abs=1e-3)
    assert result.analog_close["phenylalanine"] == pytest.approx(np.log(alike**3 + 1e-3), abs=1e-3)


def test_analog_leaves_a_candidates_own_spectra_to_the_library_channel(atlas):
    assert ranked(atlas, BENZOCAINE).analog_best["benzocaine"] < 0.1


def test_a_hidden_molecule_reaches_no_channel(atlas):
    channels, options = ("analog", "library"), {"query": tautomer_hash(standardise(ISOMERS["benzocaine"]).mol)}
    columns = partial(fusion.candidate_columns, atlas.store, channels)
    (pools,) = iter_pools(atlas.store, read_spectra(BENZOCAINE), columns, RankOptions(hidden=options))
    features = fusion.gather_evidence(atlas.store, pools, channels).features
    assert np.isnan(features["library_score"]).all()
    assert features["library_member"].sum() == 1
    assert not (features["analog_hit"] > 0.5).any()


def test_prior_shares_out_tier_weights_and_prefers_small_mass_errors(atlas):
    result = ranked(atlas, pa.Table.from_pylist([spectrum(ISOMERS["benzocaine"], BENZOCAINE_PEAKS, ppm=6)]))
    expected = dict.fromkeys(ISOMERS, 1 / 3) | dict.fromkeys(LATER_ISOMERS, LATER_TIER_WEIGHT / 5)
    assert np.exp(result.prior_score).to_dict() == pytest.approx(expected)
    assert result.prior_mass_error.to_numpy() == pytest.approx(-np.log(5), abs=0.02)


def test_a_mass_that_few_of_the_spectra_support_or_that_needs_a_rare_adduct_is_less_likely(small_atlas):
    def priors(rows):
        result = ranked(Atlas.open(small_atlas), pa.Table.from_pylist(rows), channels="prior")
        return np.exp(result.prior_score).groupby(result.formula).first()

    theobromine = spectrum("Cn1cnc2c1c(=O)[nH]c(=O)n2C", {138.066: 1.0})
    result = priors([theobromine, *[spectrum(ISOMERS["benzocaine"], BENZOCAINE_PEAKS)] * 3])
    assert result["C7H8N4O2"] / result["C9H11NO2"] == pytest.approx(1 / 3)
    unstated = spectrum(ISOMERS["benzocaine"], BENZOCAINE_PEAKS, "[M+Na]+") | {"adduct": None}
    result = priors([unstated, theobromine | {"adduct": None}])
    assert result["C9H11NO2"] / result["C7H8N4O2"] == pytest.approx(0.15)


def test_family_favours_a_common_scaffold_whatever_the_peaks(atlas):
    apigenin, oddity = "O=c1cc(-c2ccc(O)cc2)oc2cc(O)cc(O)c12", "OC(=O)C#CC1=CC(C=O)=C2C1=CC(OC)=C2C=O"
    lists = {"molecule_id": ["query"] * 2, "smiles": [oddity, apigenin]}
    one, other = (atlas.rank(each, channels="family", candidates=lists) for each in (BENZOCAINE, PHENYLALANINE))
    assert one["inchikey14"][0].as_py() == "KZNIFHPLKGYRTM"
    assert one["family_score"][0].as_py() > 3 > 1 > one["family_score"][1].as_py()
    assert one["family_score"] == other["family_score"]


def test_the_library_is_searched_once_however_many_batches_there_are(atlas, monkeypatch):
    names = {"a": (ISOMERS["benzocaine"], BENZOCAINE_PEAKS), "b": (ISOMERS["phenylalanine"], PHENYLALANINE_PEAKS)}
    queries = pa.Table.from_pylist([spectrum(*each, molecule_id=name) for name, each in names.items()])
    whole, searches, search = ranked(atlas, queries), [], analog.search_library
    monkeypatch.setattr(pooling, "BATCH_PAIRS", 1)
    monkeypatch.setattr(analog, "search_library", lambda *given, **named: searches.append(1) or search(*given, **named))
    pd.testing.assert_frame_equal(ranked(atlas, queries), whole, atol=1e-3)
    assert searches == [1]


def test_popularity_is_opt_in(atlas, small_atlas):
    assert "prior_popularity" not in ranked(atlas, BENZOCAINE)
    assert ranked(atlas, BENZOCAINE, channels="prior", popularity=True).index[0] == "ethenzamide"
    with pytest.raises(AtlasError, match="count columns"):
        Atlas.open(small_atlas).rank(BENZOCAINE, popularity=True)


def words_of(smiles):
    return fingerprint_words(pa.array([fingerprint(Chem.MolFromSmiles(smiles))]))


def test_bit_scores_are_the_stated_likelihoods():
    rng = np.random.default_rng(0)
    predicted, base = rng.uniform(0.01, 0.99, (2, FINGERPRINT_BITS))
    words = words_of(TYROSINE)
    bits, zero = unpack_bits(words)[0], np.zeros(1, np.int64)
    log_odds, base_log_odds = (np.log(p / (1 - p)).astype(np.float32) for p in (predicted, base))
    scores = score_bits(log_odds[None], base_log_odds, words, zero, zero)
    likelihood, background = (np.log(np.where(bits, p, 1 - p)).sum() for p in (predicted, base))
    assert scores["fingerprint_likelihood"] == pytest.approx([likelihood], abs=0.01)
    assert scores["fingerprint_score"] == pytest.approx([likelihood - background], abs=0.01)


def test_own_bit_probabilities_replace_the_networks(atlas):
    assert ranked(atlas, PHENYLALANINE, channels="fingerprint").index[0] == "phenylalanine"
    bits = np.flatnonzero(unpack_bits(words_of(ISOMERS["ethenzamide"])))
    given = pd.DataFrame({"Molecule_ID": "query", "bit": bits, "probability": 1.0})
    assert ranked(atlas, PHENYLALANINE, channels="fingerprint", bit_probabilities=given).index[0] == "ethenzamide"
    with pytest.raises(AtlasError, match=r"Row 1 .* from 0 to 2047"):
        atlas.rank(PHENYLALANINE, bit_probabilities=given.assign(bit=bits + 2048))


def test_fragments_explain_peaks_at_their_cheapest_cost():
    benzyl, proton = formula_mass(parse_formula("C7H7")), 1.007276
    masses, costs = np.array([benzyl, benzyl, 30.0]), np.array([6, 2, 1])
    mz, intensity = np.array([91.0542, 100.0]), np.array([1.0, 0.25])
    explained, score = explain(mz, intensity, masses, costs, np.array([proton]), HIGH_RESOLUTION)
    assert explained == pytest.approx(2 / 3)
    assert score == pytest.approx(np.exp(-2 / 8) * 91.0542**0.5 / (91.0542**0.5 + 0.5 * 10))


def test_fragments_check_only_the_shortlist_of_the_other_channels(atlas, monkeypatch):
    monkeypatch.setattr(fusion, "SHORTLIST", 2)
    checked = ranked(atlas, PHENYLALANINE, channels="default,fragments").fragments_explained.dropna()
    assert set(checked.index) == set(ranked(atlas, PHENYLALANINE).index[:2])
    assert ranked(atlas, PHENYLALANINE, channels="fragments").fragments_explained.notna().all()


@pytest.mark.parametrize("size", range(1, len(CHANNELS) + 1))
def test_any_choice_of_channels_gives_scores_and_probabilities_that_add_up(atlas, size):
    queries = [
        spectrum(ISOMERS["benzocaine"], BENZOCAINE_PEAKS),
        spectrum(ISOMERS["benzocaine"], {166.0863: 1.0}, molecule_id="no fragments"),
        spectrum(TYROSINE, BENZOCAINE_PEAKS, molecule_id="no candidates"),
    ]
    for channels in combinations(CHANNELS, size):
        result = ranked(atlas, pa.Table.from_pylist(queries), channels=channels).dropna(subset="rank")
        parts = result[[f"{channel}_contribution" for channel in channels]]
        np.testing.assert_allclose(parts.sum(axis=1, skipna=False), result.score, atol=1e-4, equal_nan=False)
        for _, rows in result.groupby("molecule_id"):
            assert 0 < rows.probability.sum() < 1
            assert (rows.confidence == rows.probability.iloc[0]).all()


def test_a_batch_without_candidates_is_accounted_for(atlas):
    result = atlas.rank(pa.Table.from_pylist([spectrum(TYROSINE, BENZOCAINE_PEAKS)]), channels="default,fragments")
    assert result["rank"].to_pylist() == [None]


def test_a_molecules_result_does_not_depend_on_the_others(atlas):
    other = pa.Table.from_pylist([spectrum(ISOMERS["benzocaine"], BENZOCAINE_PEAKS, molecule_id="other")])
    together = ranked(atlas, pa.concat_tables([other, PHENYLALANINE])).query("molecule_id == 'query'")
    assert together.probability.to_dict() == pytest.approx(ranked(atlas, PHENYLALANINE).probability.to_dict(), rel=1e-3)


def test_channels_that_cannot_run_say_why(small_atlas):
    store = Atlas.open(small_atlas).store
    assert fusion.choose_channels(store, None) == ("predicted", "fingerprint", "family", "prior")
    with pytest.raises(AtlasError, match="atlas add --library"):
        fusion.choose_channels(store, ["analog"])
    with pytest.raises(AtlasError, match="no channel 'sirius'"):
        fusion.choose_channels(store, ["sirius"])


def test_default_channels_import_neither_torch_nor_rdkit(atlas, examples):
    script = (
        "import sys, atlas; table = atlas.Atlas.open(sys.argv[1]).rank(sys.argv[2]);"
        "assert {'analog_score', 'fingerprint_score'} <= set(table.column_names);"
        "assert not {'torch', 'rdkit'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, atlas.path, examples / "spectra.mgf"], check=True)
