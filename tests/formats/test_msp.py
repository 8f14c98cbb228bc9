import pytest
from spectrum_texts import peaks_of, read_text

PEAKS = [(41.0, 5.0), (55.5, 20.5), (91.0, 100.0)]
LINES = "41 5\n55.5 20.5\n91 100\n"


@pytest.mark.parametrize(
    "peaks",
    [
        "Num Peaks: 3\n41 5; 55.5 20.5;\n91 100;",
        "Num Peaks: 4\n41 5 55.5 20.5\n60 0 91 100",
        "Num Peaks: 3\n41:5 55.5:20.5 91:100",
        "Num Peaks: 3\n(41 5) (55.5, 20.5)\n[91,100]",
        "Num Peaks: 3\n41,5 55.5,20.5 91,100",
        'Num Peaks: 3\n41\t5\t"C3H5+; 0.1"\n55,5\t20,5\n91 100 "a: 1"',
        'Num Peaks: 3\n41 5 "a"; 55.5 20.5 "b"; 91 100 "c"',
        "Num Peaks: 3\n41 5 50 1\n55.5 20.5 205 1\n91 100 999 1",
        "Num Peaks: 3\n41 5 C3H5+\n55.5 20.5 ?\n91 100 [C7H7]+",
        "Num Peaks: 3\nComment:\nSynon: more\n" + LINES,
        LINES,
    ],
)
def test_peak_syntax(tmp_path, peaks):
    (row,) = read_text(tmp_path, "a.msp", f"Name: a\nPrecursorMZ: 92\n{peaks}\n")
    assert (peaks_of(row), row["problem"]) == (PEAKS, None)


@pytest.mark.parametrize(
    "layout",
    [
        "Name: {0}\nPrecursorMZ: {1}\nNum Peaks: 3\n{2}\n",
        "Name: {0}\nPrecursor_MZ: {1}\nNum peaks: 3\n{2}",  # FIORA: no blank line
        "INCHIKEY: x\nNAME: {0}\nPRECURSORMZ: {1}\nNUM PEAKS: 3\n{2}\n\n\n",
        "Name: {0}\n\nPrecursorMZ: {1}\n\nNum Peaks: 3\n\n{2}\n",
        "Name: {0}\nNum Peaks: 3\n{2}PrecursorMZ: {1}\n\n",
        "Name: {0}\nName: a synonym\nComment: two\nlines, Parent={1}\nPrecursorMZ: {1}\n{2}",
        'Name: {0}\nComments: Parent={1} "x"\nNum Peaks: 3\n{2}\n',
    ],
)
def test_records_are_told_apart(tmp_path, layout):
    rows = read_text(tmp_path, "a.msp", "".join(layout.format(f"n{mz}", mz, LINES) for mz in (101, 102, 103)))
    assert [(row["name"], row["precursor_mz"], peaks_of(row)) for row in rows] == [
        (f"n{mz}", mz, PEAKS) for mz in (101, 102, 103)
    ]


@pytest.mark.parametrize("gap", ["", "\n"])
def test_a_record_without_peaks_takes_none_from_the_next(tmp_path, gap):
    text = f"Name: a\nPrecursorMZ: 1\nNum Peaks: 0\n{gap}Name: b\nPrecursorMZ: 2\nNum Peaks: 3\n{LINES}"
    rows = read_text(tmp_path, "a.msp", text)
    assert [(row["precursor_mz"], row["problem"]) for row in rows] == [(1, "no peaks"), (2, None)]


def test_ms_dial_and_mona_fields(tmp_path):
    dial, mona = read_text(
        tmp_path,
        "a.msp",
        f"NAME: Unknown\nRETENTIONTIME: 2.5\nPRECURSORMZ: 92\nPRECURSORTYPE: [M+H]+\nSMILES: \nFORMULA: null\n{LINES}\n"
        f'Name: Ethanol\nDB#: M1\nPrecursorMZ: 45\nIon_mode: N\nComments: "computed SMILES=CCO" "author=x"\n{LINES}',
    )
    assert (dial["retention_time_s"], dial["adduct"], dial["smiles"], dial["formula"]) == (150, "[M+H]+", None, None)
    assert (mona["spectrum_id"], mona["polarity"], mona["smiles"]) == ("M1", -1, "CCO")


def test_a_file_cut_among_its_peaks_says_so(tmp_path):
    (row,) = read_text(tmp_path, "a.msp", "Name: a\nPrecursorMZ: 92\nNum Peaks: 3\n41 5\n55.5 2")
    assert "ends before" in row["problem"]
