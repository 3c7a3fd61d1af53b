"""Tables of weights, conductances and steps as people save them: read rightly, or refused."""

import numpy as np
import openpyxl
import pytest
from array_rigs import hybrid, preset

from trispike.lab.array import scanning
from trispike.lab.array.programming import read_targets
from trispike.lab.array.step_file import read_steps
from trispike.lab.array.tables import read_cells
from trispike.lab.array.virtual import virtual_array
from trispike.model.array.steps import Step
from trispike.support.errors import InputError

SECTION = preset().array
TABLE = (np.arange(36).reshape(6, 6) + 1) / 40
DOWN, MIXED = [5, 4, 3, 2, 1, 0], [2, 0, 5, 1, 4, 3]


def matrix(
    table=TABLE, rows=range(6), columns=range(6), side=None, top=None, corner="", cell="{:g}"
):
    """`side` and `top` make a label from a line's number."""
    lines = [[corner] * bool(side) + [top(column) for column in columns]] if top else []
    for row in rows:
        label = [side(row)] if side else []
        lines.append(label + [cell.format(table[row, column]) for column in columns])
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def listed(header, line):
    return header + "\n" + "".join(line(r, c, v) + "\n" for (c, r), v in np.ndenumerate(TABLE.T))


def from_1(number):
    return number + 1


@pytest.fixture
def file(tmp_path):
    def saved(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return saved


WEIGHTS = {
    "plain": matrix(),
    "title": "My weights, trained on 10 ms pulses\n\n" + matrix(),
    "six words": "Weights of the first chip, trained\n" + matrix().replace(",", " "),
    "settings": "Pulse width (ms),10\nRead current (nA),100\n" + matrix(),
    "comment": "# Trained, then scaled to 1 to 2 uS as weights\n" + matrix() + "# end\n",
    "normalised": "Normalised conductance\n" + matrix(),
    "percent": "Weights (%)\n" + matrix(100 * TABLE),
    "percent cells": matrix(100 * TABLE, cell="{:g}%"),
    "named columns": matrix(top="c{}".format),
    "numbered columns": matrix(top=str),
    "data frame": matrix(side=str, top=str),
    "no corner": matrix(side=str, top="V{}".format, rows=MIXED).removeprefix(","),
    "letters": matrix(side=from_1, top=lambda n: "ABCDEF"[n], corner="row", columns=MIXED),
    "rows 5 to 0": matrix(rows=DOWN, side=str, top="col{}".format, corner="row"),
    "rows 6 to 1, no header": matrix(rows=DOWN, side=from_1),
    "named rows, no header": matrix(rows=MIXED, side="Row {}".format),
    "both mixed": matrix(rows=MIXED, columns=DOWN, side=from_1, top=from_1),
    "numpy's header": "# " + matrix(columns=DOWN, top="col{}".format),
    "indented": "".join(f",{line}\n" for line in matrix(rows=DOWN, side=str, top=str).split()),
    "labels last, and notes": "c0,c1,c2,note,c3,c4,c5,row\n"
    + "".join("{},{},{},ok,{},{},{},{}\n".format(*TABLE[row], row) for row in MIXED),
    "transposed": matrix(TABLE.T, side=str, top="row{}".format, corner="column"),
    "transposed, mixed": matrix(TABLE.T, MIXED, DOWN, side="C{}".format, top="R{}".format),
    "transposed by its side": matrix(TABLE.T, side="col {}".format),
    "transposed by its corner": matrix(TABLE.T, side=str, top=str, corner="col\\row"),
    "a picture's": matrix(rows=DOWN, side="y{}".format, top="x{}".format),
    "word lines": matrix(TABLE.T, side="BL{}".format, top="WL{}".format),
    "list": listed("Column,Row,Weight", lambda r, c, v: f"{c + 1},{r + 1},{v}"),
    "list of names": listed("row,col,w,note", lambda r, c, v: f"R{r},{'ABCDEF'[c]},{v},fine"),
}


@pytest.mark.parametrize("form", WEIGHTS)
def test_weights(form, file):
    values, is_siemens, *_ = read_targets(file(WEIGHTS[form]), SECTION)
    np.testing.assert_allclose(values, TABLE)
    assert not is_siemens


MICROSIEMENS = {
    "title": "Conductance (uS)\n" + matrix(),
    "in words": "Targets in microsiemens for chip 3\n" + matrix(),
    "comment": "# unit: \u00b5S\n" + matrix(),
    "lower case": "conductance in us\n" + matrix(),
    "footer": matrix() + "All values in uS\n",
    "alone": "uS\n" + matrix(),
    "power of ten": "G [x10^-6 S]\n" + matrix(),
    "above a header": "G / nS\n" + matrix(1e3 * TABLE, DOWN, side=str, top="col{}".format),
    "corner": matrix(side=str, top=str, corner="G (uS)"),
    "headings": matrix(top="G{} (uS)".format),
    "one heading for all": matrix(top=lambda _: "G (uS)"),
    "row of units": "c1,c2,c3,c4,c5,c6\n" + "uS," * 5 + "uS\n" + matrix(),
    "cells": matrix(cell="{:g}uS"),
    "bare siemens": matrix(1e-6 * TABLE),
    "resistances": matrix(1e3 / TABLE, top=lambda n: f"R{n + 1} (kohm)"),
    "currents": "Current (nA) at 0.1 V\n" + matrix(100 * TABLE),
    "list": listed("row,column,G (nS)", lambda r, c, v: f"{r},{c},{1e3 * v}"),
    "list under a title": "uS\n" + listed("row,column,value", lambda r, c, v: f"{r},{c},{v}"),
    "list at its own voltage": listed(
        "row,column,Vread (V),I (nA)", lambda r, c, v: f"{r},{c},0.5,{500 * v}"
    ),
}


@pytest.mark.parametrize("form", MICROSIEMENS)
def test_conductances(form, file):
    values, is_siemens, *_ = read_targets(file(MICROSIEMENS[form]), SECTION)
    np.testing.assert_allclose(values, 1e-6 * TABLE, rtol=1e-5)
    assert is_siemens


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (matrix() + "0.5,0.5,0.5,0.5,0.5,0.5\n", "is 7x6, but the array is 6x6"),
        (matrix().replace("0.2,", "1.75,"), "cell 1,1 is 1.75"),
        (matrix().replace("0.2,", "-0.1,"), "outside the range"),
        (matrix().replace("0.2,", ","), "cell 1,1 is missing"),
        (matrix().replace("0.025", "#REF!"), "cell 0,0 is '#REF!'"),
        (matrix().replace("0.9\n", "high\n"), "cell 5,5 is 'high'"),
        (matrix().replace("0.2,", "0.2 uS,"), "only some"),
        ("Conductance\n" + matrix(), "gives them no unit"),
        ("Conductance (G0)\n" + matrix(), "gives them no unit"),
        ("1 stands for 2 uS\n" + matrix(), "gives them no unit"),
        ("G in uS x 100\n" + matrix(), "may scale its unit"),
        ("G (nS)\n" + matrix(top="G{} (uS)".format), "keep one"),
        ("Current (nA) at 0.5 V\n" + matrix(), "speaks of 0.5 V"),
        (matrix(top="G{} (mho)".format), "not understood"),
        (matrix(top="V{} (mV)".format), "are in V"),
        (matrix(side=lambda n: n + 2, top=str), "from 0 or from 1"),
        (matrix(side=lambda n: f"row {min(n, 4)}"), "give no order"),
        (matrix(top=lambda n: ["west", "mid", "east", "far", "near", "last"][n]), "give no order"),
        (matrix(side="row{}".format, top="row{}".format), "both its edges"),
        (matrix(side=str, top=str, corner="column"), "which lines are the rows"),
        (matrix(side="Spalte {}".format, top="Zeile {}".format), "which lines are the rows"),
        (matrix(side=str, top=str, corner="x\\y"), "which lines are the rows"),
        ("c5,c4,c3,c2,c1\n" + matrix(), "line 1 has labels"),
        ("c5,c4,c3,c2,c1,c0\n" + matrix(top=lambda _: "w"), "line 1 has labels"),
        (matrix() + "c5,c4,c3,c2,c1,c0\n", "line 7 has labels"),
        ("uS\n" + matrix(rows=range(5), top=str), "a row is missing"),
        ("row,column,weight\n" + "0,0,0.5\n" * 36, "each of the 6x6 cells once"),
        (listed("row,column,G", lambda r, c, v: f"{r},{c},{v}"), "gives them no unit"),
        (listed("row,column,value,unit", lambda r, c, v: f"{r},{c},{v},uS"), "'value', 'unit'"),
        (listed("row,column,G (uS),weight", lambda r, c, v: f"{r},{c},1,{v}"), "needs one column"),
        (listed("row,column,w,width (ms)", lambda r, c, v: f"{r},{c},{v},5"), "needs one column"),
        ("uS\n" + matrix(1000 * TABLE), "the meter reads 0 to 3.28e-05 S"),
    ],
)
def test_what_is_not_understood_is_refused(text, cause, file):
    with pytest.raises(InputError, match=cause):
        read_targets(file(text), SECTION)


def test_the_option_gives_a_unit_but_overrules_none(file):
    np.testing.assert_allclose(read_cells(file(matrix()), SECTION, "nS").values, 1e-9 * TABLE)
    with pytest.raises(InputError, match=r"--unit nS .* but 'Conductance \(uS\)'"):
        read_cells(file(MICROSIEMENS["title"]), SECTION, "nS")
    with pytest.raises(InputError, match="--unit volts is not"):
        read_cells(file(matrix()), SECTION, "volts")


def test_an_oblong_array_is_turned_only_by_its_labels(file):
    section, lines = hybrid().array, {"rows": range(3), "columns": range(2)}
    turned = matrix(TABLE.T, **lines, side="col{}".format, top="row{}".format)
    assert read_cells(file(turned), section).values.tolist() == TABLE[:2, :3].tolist()
    with pytest.raises(InputError, match="is 3x2, but the array is 2x3"):
        read_cells(file(matrix(TABLE.T, **lines)), section)


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active["B1"] = "Conductance (\u03bcS)"
    book.active.append([None, None, *range(1, 7)])
    for row in DOWN:
        book.active.append([None, row + 1, *TABLE[row].tolist()])
    book.save(tmp_path / "g.xlsx")
    np.testing.assert_allclose(read_cells(tmp_path / "g.xlsx", SECTION).values, 1e-6 * TABLE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [(matrix(), "must hold conductances"), ("uS\n" + matrix().replace("0.2,", "n/a,"), "1,1")],
)
def test_measured_cells_are_not_guessed_either(text, cause, file):
    with pytest.raises(InputError, match=cause):
        virtual_array(preset(cells=str(file(text))))


HEADER = "duration (ms),gate (V),light,read\n"
BODY = "0,0,0,1\n10,-2.5,0,0\n20,0,1,1\n"
STEPS = [Step(read=True), Step(0.01, -2.5), Step(0.02, light=True), Step(light=True, read=True)]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + BODY,
        "# " + HEADER + BODY,
        "A pulse of 2500 mV\n" + HEADER.replace(" (V)", "") + BODY + "# 10,5,0,0\n",
        "duration,Vg,light,read\nms,V,-,-\n" + BODY,
        HEADER + "0,0 V,0,1\n10,-2.5 V,0,0\n20,0 V,1,1\n",
        "read,light,gate,duration\n1,0,0,0\n0,0,-2500mV,10ms\n1,1,0,0.02s\n",
        "#,Duration [s],Gate voltage [mV],Light (0/1),Read\n"
        "1,0,0,0,1\n2,.01,-2500,0,0\n3,.02,0,1,1\n",
        "Step;Duration (ms);Gate (V);Light;Read;Note\n"
        "1;;;off;yes;dark\n2;10;-2,5;off;no;pre\n3;20;;on;yes;post\n",
    ],
)
def test_steps(text, file):
    assert read_steps(file(text)) == STEPS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "duration (ms),Voltage,light,read\n0,0 V,0,1\n10,-5 V,0,0\n",
            r"'Voltage'.* 'gate \(V\)'",
        ),
        ("duration (ms),pulse,read\n10,SET,0\n10,none,1\n", "'pulse'"),
        ("duration (ms),gate (V),read,count\n10,-5,0,20\n10,0,1,1\n", "'count'"),
        ("duration (ms),gate (V),read,step\n10,-5,0,2\n10,0,1,1\n", "'step'"),
        (HEADER + BODY.replace("-2.5", "#REF!"), r"line 3: 'gate \(V\)' is '#REF!'"),
        (HEADER + BODY.replace("-2.5", "NaN"), "line 3: .* is 'NaN'"),
        (HEADER + BODY.replace("-2.5", "9.91e37"), "overflow"),
        (HEADER + BODY.replace("-2.5", "-2.5 mV"), "does not fit its heading"),
        (HEADER + BODY.replace("-2.5", "-2,5"), "without a heading"),
        (HEADER + BODY.replace("20,0,1", "20,0,#N/A"), "line 4: 'light' may hold only 0 or 1"),
        (HEADER + BODY.replace("20,0,1", "20,0,0.5"), "'light' may hold only 0 or 1"),
        (HEADER + "#WERT!,-5,0,0\n" + BODY, "line 2: .* is '#WERT!'"),
        (HEADER + BODY + "#REF!,#REF!,#REF!,#REF!\n", "line 5"),
        (HEADER + BODY + "10,-5\n", "line 5 .* has 2 of the header's 4"),
        (HEADER + BODY + "repeat 5 times\n", "line 5"),
        (HEADER + BODY + "0,-5,0,0\n", "line 5: the step has no duration"),
        ("10,-5,0,0\n" + HEADER + BODY, "line 1 looks like a step"),
        (HEADER.replace("(V)", "(dV)") + BODY, "not understood"),
        (HEADER.replace("light", "light (%)") + BODY, "cannot be in %"),
        (HEADER.replace("light", "Vg") + BODY, "both give the gate"),
        (HEADER.replace(" (ms)", "") + BODY, "has no unit"),
        ("Gates in mV\n" + HEADER.replace(" (V)", "") + BODY, "speaks of mV"),
        ("duration (ms),gate (V),read,channel\n10,1,0,0\n10,1,1,1\n", "is 1 or 2, not '0'"),
        (BODY, "needs a header"),
    ],
)
def test_no_step_is_guessed(text, cause, file):
    with pytest.raises(InputError, match=cause):
        read_steps(file(text))


def saved_again(text):
    """Each as its name, its text and its encoding."""
    yield "tabs", text.replace(",", "\t"), "utf-8"
    yield "semicolons", text.replace(",", ";"), "utf-8"
    yield "decimal commas", text.replace(",", ";").replace(".", ","), "cp1252"
    yield "bars", text.replace(",", "|"), "utf-8"
    yield "spaces after", text.replace(",", ", "), "utf-8-sig"
    yield "Excel's Unicode text", text.replace(",", "\t").replace("\n", "\r\n"), "utf-16"
    yield "old line ends", text.replace("\n", "\r"), "utf-8"
    yield "title", "Ger\u00e4t 7, 2 May\n,,\n" + text, "cp1252"
    yield "empty lines", text.replace("\n", "\n\n"), "utf-8"
    yield "quoted", '"' + text.strip().replace(",", '","').replace("\n", '"\n"') + '"', "utf-8"
    yield "capitals", text.upper(), "utf-8"


@pytest.mark.parametrize("reader", ["steps", "weights", "cells", "backup"])
def test_saved_again_in_other_forms(reader, file, tmp_path):
    if reader == "backup":
        scanning.scan(preset(), tmp_path / "scan.csv")
    text, read = {
        "steps": lambda: (HEADER + BODY, read_steps),
        "weights": lambda: (WEIGHTS["rows 5 to 0"], lambda path: read_targets(path, SECTION)),
        "cells": lambda: (
            MICROSIEMENS["title"],
            lambda path: virtual_array(preset(cells=str(path))).conductance_s(),
        ),
        "backup": lambda: (
            (tmp_path / "scan.csv").read_text(),
            lambda path: read_targets(path, SECTION),
        ),
    }[reader]()
    clean = read(file(text))
    for name, other, encoding in saved_again(text):
        np.testing.assert_equal(read(file(other, encoding)), clean, name)
