"""One table in the ways that people and spreadsheets save it."""

import csv
import io


def delimited(rows, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


VARIANTS = {
    "clean": delimited,
    "semicolons": lambda rows: delimited(rows, ";"),
    "tabs": lambda rows: delimited(rows, "\t"),
    "byte-order mark and CRLF": lambda rows: "\ufeff" + delimited(rows).replace("\n", "\r\n"),
    "carriage returns": lambda rows: delimited(rows).replace("\n", "\r"),
    "header case": lambda rows: delimited([[name.upper().replace("_", " ") for name in rows[0]], *rows[1:]]),
    "blank rows": lambda rows: delimited([[], rows[0], [""] * len(rows[0]), *rows[1:], [], [" "]]),
    "title": lambda rows: "Compounds, with SMILES; May\nName,J. Doe\n\n" + delimited(rows, ";"),
    "separator hint": lambda rows: "sep=;\n" + delimited(rows, ";"),
    "fenced": lambda rows: f"```csv\n{delimited(rows)}```\n",
    "all quoted": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "padded cells": lambda rows: delimited([[f" {cell} " for cell in row] for row in rows]),
    "empty columns": lambda rows: delimited([["", *row, "", ""] for row in rows]),
}
