import numpy as np
import pyarrow as pa
import pytest

from atlas import label_ranking
from atlas.errors import AtlasError
from atlas.evaluate import matching
from atlas.evaluate.matching import mark_answers
from atlas.evaluate.summary import evaluate_ranking
from atlas.structures.identity import metric_key

# a: a tautomer is second. b: a stereoisomer ties with two others for first. c: absent. d: never ranked.
ANSWERS = {
    "molecule_id": ["a", "b", "c", "d"],
    "smiles": ["O=C1CCCCC1", "CC(N)C(=O)O", "CCCCO", "CCCCN"],
    "origin": ["plant", "plant", "fungus", None],
}
RANKED = {
    "molecule_id": ["a", "a", "a", "b", "b", "b", "c", "c", "extra"],
    "smiles": [
        "OC1C=CCCC1",
        "OC1=CCCCC1",
        "C=CCCC(C)=O",
        "C[C@H](N)C(=O)O",
        "NCCC(=O)O",
        "CNCC(=O)O",
        "CCOCC",
        "?",
        "C",
    ],
    "score": [0.9, 0.5, 0.1, 2, 2, 2, 1, 0, 1],
}
MRR = (1 / 2 + (1 + 1 / 2 + 1 / 3) / 3) / 4


def test_worked_example():
    result = evaluate_ranking(RANKED, ANSWERS, by=["Origin"])
    assert result["mrr"] == pytest.approx(MRR)
    assert [result["rank_at"][k] for k in ("1", "2", "3", "20")] == pytest.approx([1 / 12, 5 / 12, 1 / 2, 1 / 2])
    assert (result["mean_rank"], result["rank_sd"], result["median_rank"]) == (2, 0, 2)
    assert (result["in_pool"], result["empty_pools"], result["small_pools"]) == (0.5, 1, 3)
    assert result["chance"]["mrr"] == pytest.approx(2 * (1 + 1 / 2 + 1 / 3) / 3 / 4)
    groups = {label: group["mrr"] for label, group in result["by"]["Origin"].items()}
    assert groups == pytest.approx({"plant": 2 * MRR, "fungus": 0, "(none)": 0})
    assert "Ranked queries with no answer, left out: 1" in result["notes"]


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_rows_changes_nothing(seed):
    shuffle = np.random.default_rng(seed).permutation
    ranked, answers = (pa.table(table).take(shuffle(len(table["smiles"]))) for table in (RANKED, ANSWERS))
    assert evaluate_ranking(ranked, answers, by=["origin"]) == evaluate_ranking(RANKED, ANSWERS, by=["origin"])


def test_marks_equal_the_key_of_every_candidate():
    smiles = [
        *("Oc1ccccn1", "O=c1cccc[nH]1", "Oc1cccnc1", "O=C1CCCCN1", "CC(=O)NC", "CC(O)=NC", "CC(=O)[O-]", "CC(=O)O"),
        *("[2H]C([2H])C(=O)O", "[13CH3]C(=O)O", "CC(=O)[O-].[Na+]", "[H]OC(C)=O", "C[NH3+]", "CN", "C/C=C/C", "CC=CC"),
        *("C=CCC", "C1CCC1", "c1cc", "C[N+](=O)[O-]", "CN(=O)=O", "CC(=O)CC(C)=O", "CC(O)=CC(C)=O", "C[CH]C"),
    ]
    keys = [metric_key(text) for text in smiles]
    marks = mark_answers(pa.array(smiles * len(smiles)), np.arange(len(smiles) + 1) * len(smiles), smiles)
    assert marks.tolist() == [answer is not None and key == answer for answer in keys for key in keys]


def test_a_submission_counts_its_order_and_wastes_repeats(tmp_path):
    path = tmp_path / "submission.csv"
    path.write_text("molecule_id,smiles\na,CCO;CCO;OC1=CCCCC1\nb,CC(N)C(=O)O\nc," + "C;" * 25 + "CCCCO\n")
    assert evaluate_ranking(path, ANSWERS)["mrr"] == pytest.approx((1 / 3 + 1) / 4)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"rank": [1, 2, 3, 1, 1, 1, 1, 2, 1]}, {}),
        ({"rank": [1, 2, 3, 1, 2, 3, 1, 2, 1], "score": RANKED["score"]}, {}),
        ({"rank": [1, 2, 3, 1, 2, 3, 1, 2, 1], "score": [-score for score in RANKED["score"]]}, {}),
        ({"score": [0] * 9, "mine": RANKED["score"]}, {"score_column": "mine"}),
        ({"distance": [5 - score for score in RANKED["score"]]}, {"score_column": "distance", "ascending": True}),
    ],
)
def test_every_way_to_state_an_order(columns, options):
    ranked = {"molecule_id": RANKED["molecule_id"], "smiles": RANKED["smiles"], **columns}
    assert evaluate_ranking(ranked, ANSWERS, **options)["mrr"] == pytest.approx(MRR)


SPECTRA = {
    "molecule_id": ["m"] * 6 + ["n"] * 4,
    "spectrum_id": ["1", "1", "2", "2", "3", "3", "4", "4", "5", "5"],
    "smiles": ["CCO", "COC"] * 3 + ["CCN", "CNC"] * 2,
    "score": [2, 1, 2, 1, 1, 99, 2, 1, 1, 2],
}
MOLECULES = {"molecule_id": ["m", "n"], "smiles": ["OCC", "NCC"]}


@pytest.mark.parametrize("answers", [MOLECULES, {"spectrum_id": [1, 2, 3, 4, 5], "smiles": ["OCC"] * 3 + ["NCC"] * 2}])
def test_per_spectrum_and_by_voting(answers):
    result = evaluate_ranking(SPECTRA, answers)
    assert (result["unit"], result["queries"], result["molecules"]) == ("spectrum", 5, 2)
    assert result["mrr"] == pytest.approx((1 + 1 + 1 / 2 + 1 + 1 / 2) / 5)
    assert result["voting"]["mrr"] == pytest.approx((1 + 3 / 4) / 2)  # two votes to one, and a draw


def test_labels_are_the_marks_of_the_answered_queries():
    labelled = label_ranking(RANKED, ANSWERS).to_pandas()
    assert set(labelled.smiles[labelled.is_answer]) == {"OC1=CCCCC1", "C[C@H](N)C(=O)O"}
    assert len(labelled) == 8


def test_keys_from_worker_processes_give_the_same_figures(monkeypatch):
    monkeypatch.setattr(matching, "_KEYS_WITHOUT_WORKERS", 0)
    monkeypatch.setattr(matching, "_KEYS_A_CALL", 2)
    assert evaluate_ranking(RANKED, ANSWERS)["mrr"] == pytest.approx(MRR)


def test_paired_comparison():
    reversed_ranking = RANKED | {"score": [1, 9, 0, 0, 1, 2, 1, 0, 1]}
    other = evaluate_ranking(RANKED, ANSWERS, against=reversed_ranking)["against"]
    assert other["mrr"] == pytest.approx((1 + 1 / 3) / 4)
    assert other["difference"]["mrr"]["mean"] == pytest.approx(MRR - other["mrr"])
    assert (other["wins"], other["losses"]) == (1, 1)


def test_seen_answers_and_groups_from_the_ranking():
    ranked = RANKED | {
        "seen": [True, True, False, False, True, True, True, True, True],
        "library_member": [0.0, 1, 0, 1, 0, 0, 1, 0, 0],
        "adduct": ["+", "+", "+", "-", "-", "-", "-", "-", "+"],
    }
    result = evaluate_ranking(ranked, ANSWERS, by=["seen", "adduct"])
    assert result["seen"] == {"models": 1, "library": 2}
    sizes = {
        name: {label: group["queries"] for label, group in groups.items()} for name, groups in result["by"].items()
    }
    assert sizes == {"seen": {"true": 1, "false": 1, "(none)": 2}, "adduct": {"+": 1, "-": 2, "(none)": 1}}


def test_a_measured_column_is_grouped_by_quartile_and_cut_pools_are_noted():
    answers = {"molecule_id": range(16), "smiles": ["C" * (n + 1) for n in range(16)], "mass": range(5, 21)}
    ranked = {"molecule_id": np.repeat(range(16), 5), "smiles": ["C", "N", "O", "S", "P"] * 16, "score": range(80)}
    result = evaluate_ranking(ranked, answers, by=["mass"])
    assert list(result["by"]["mass"]) == ["5 to 8", "9 to 12", "13 to 16", "17 to 20"]
    assert any(note.startswith("Pools of exactly 5") for note in result["notes"])


def test_empty_cells_do_not_flatter_a_ranking_unnoticed():
    ranked = {"molecule_id": ["m", "m", "m", "n"], "smiles": [None, "CCO", "COC", None], "score": [3, 2, None, 1]}
    result = evaluate_ranking(ranked, MOLECULES)
    assert (result["mrr"], result["empty_pools"]) == (1 / 4, 1)
    assert "Candidates with no score, placed last: 1" in result["notes"]


def test_an_unreadable_answer_and_an_empty_ranking_are_misses():
    result = evaluate_ranking({"molecule_id": ["a"], "smiles": ["c1cc"]}, {"molecule_id": ["a"], "smiles": ["c1cc"]})
    assert result["mrr"] == 0
    assert "(a): 1" in result["notes"][0]
    empty = evaluate_ranking(pa.table(SPECTRA).slice(0, 0), {"spectrum_id": [1, 2], "smiles": ["C", "C"]}, by=["score"])
    assert (empty["mrr"], empty["voting"]["mrr"], empty["mean_rank"], empty["empty_pools"]) == (0, 0, None, 2)


@pytest.mark.parametrize(
    ("ranked", "answers", "options", "message"),
    [
        (RANKED, MOLECULES, {}, "share no id"),
        (RANKED, {"molecule_id": ["a", "a"], "smiles": ["CCO", "COC"]}, {}, "two answers"),
        ({"molecule_id": ["a", "a"], "smiles": ["C", "N"]}, ANSWERS, {}, "--score"),
        ({"smiles": ["C"], "score": [1]}, ANSWERS, {}, "no 'molecule_id'"),
        (RANKED, ANSWERS, {"by": ["colour"]}, "Choose from .*origin"),
        (RANKED, ANSWERS, {"score_column": "mine"}, "no 'mine' column"),
        (SPECTRA, MOLECULES, {"against": MOLECULES}, "cannot be paired"),
    ],
)
def test_clear_refusals(ranked, answers, options, message):
    with pytest.raises(AtlasError, match=message):
        evaluate_ranking(ranked, answers, **options)
