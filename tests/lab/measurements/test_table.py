"""The same readings, however they were saved."""

import re
from functools import cache

import numpy as np
import openpyxl
import pytest

from lab import EXAMPLES, fit_cells, fit_one
from trispike.support.errors import InputError
from trispike.support.tables import rows
from trispike.support.tables.table import read_tables

KINDS = {
    "pulses": "pulses",
    "decay": "decay",
    "pairs": "stdp",
    "triplets": "stdp",
    "transfer": "transfer",
}


def decimal_commas(separator):
    return lambda text: text.replace(",", separator).replace(".", ",")


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def units_below(text):
    header, data = text.split("\n", 1)
    parts = [re.split(r" \(|/", name.rstrip(")") + "/") for name in header.split(",")]
    return "\n".join([*(",".join(part[row] for part in parts) for row in (0, 1)), data])


VARIANTS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "   "),
    "semicolons and decimal commas": decimal_commas(";"),
    "tabs and decimal commas": decimal_commas("\t"),
    "quoted decimal commas": each_line(lambda line: '"' + decimal_commas('","')(line) + '"'),
    "title rows": lambda text: f'Sample 7, "as grown\nTemperature,300\n\n{text}',
    "empty rows": each_line(lambda line: f"{line}\n,\n"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "capitals": str.upper,
    "lower case": str.lower,
    "margins": each_line(lambda line: f",{line},"),
    "columns reversed": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "units below the names": units_below,
    "a footer": lambda text: text + "\nEnd of data\n",
    "a footer of settings": lambda text: text + "\nAverages,5\nWidth/um =,10\n",
    "typeset minus": lambda text: text.replace("-", "\u2212"),
}


def clean_text(sample):
    return (EXAMPLES / f"{sample}.csv").read_text().split("\n", 1)[1]


def fitted(sample, path):
    (cell,) = fit_cells(KINDS[sample], path)
    return [fit.values for fit in cell.fits]


@cache
def clean_fit(sample):
    return fitted(sample, EXAMPLES / f"{sample}.csv")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, text in sheets.items():
        sheet = book.create_sheet(name)
        for line in text.splitlines():
            sheet.append([float(c) if re.match(r"-?\d", c) else c for c in line.split(",")])
    book.save(path)
    return path


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("sample", KINDS)
def test_a_file_saved_another_way_gives_the_same_fit(tmp_path, sample, variant):
    path = tmp_path / "saved.txt"
    path.write_bytes(VARIANTS[variant](clean_text(sample)).encode())
    np.testing.assert_equal(fitted(sample, path), clean_fit(sample))


@pytest.mark.parametrize(
    ("encoding", "line_end", "variant"),
    [
        ("cp1252", "\r\n", "semicolons and decimal commas"),
        ("utf-16", "\r\n", "tabs"),
        ("utf-8-sig", "\r", "spaces"),
    ],
)
@pytest.mark.parametrize("sample", KINDS)
def test_other_encodings_need_no_option(tmp_path, sample, encoding, line_end, variant):
    text = "Ger\u00e4t at 25 \u00b0C\n" + VARIANTS[variant](clean_text(sample))
    (tmp_path / "saved.txt").write_text(text.replace("uS", "\u00b5S"), encoding, newline=line_end)
    np.testing.assert_equal(fitted(sample, tmp_path / "saved.txt"), clean_fit(sample))


@pytest.mark.parametrize("sample", KINDS)
def test_a_workbook_gives_the_same_fit(tmp_path, sample):
    path = workbook(tmp_path / "lab.XLSX", Notes="by,me", Data=f"Run 3\n\n{clean_text(sample)}")
    np.testing.assert_equal(fitted(sample, path), clean_fit(sample))


def test_each_sheet_of_numbers_is_a_cell_unless_one_is_named(tmp_path):
    text = clean_text("pulses")
    path = workbook(tmp_path / "lab.xlsx", A1=text, A2=text.replace("uS", "nS"))
    assert len(fit_cells("pulses", path)) == 2
    assert fit_one("pulses", path, sheet="a2").values["g_max"] == pytest.approx(50e-9, rel=0.01)
    with pytest.raises(InputError, match=r"lab\.xlsx: no sheet named B"):
        fit_cells("pulses", path, sheet="B")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("n;G\n1;1,234\n2;2,345\n3;3,456\n", [1.234, 2.345, 3.456]),
        ("n;G\n1;1.234\n2;2.345\n3;3.456\n", [1.234, 2.345, 3.456]),
        ('n,G\n1,950.5\n2,"1,020.5"\n3,"1,100"\n', [950.5, 1020.5, 1100]),
        ("n;G\n1;950,5\n2;1.020,5\n3;1.100\n", [950.5, 1020.5, 1100]),
        ("G\n1,5\n2,5\n3,5\n", [1.5, 2.5, 3.5]),
        ("n,G\n1,5\n2,5\n3,5\n", [5, 5, 5]),
        ("n,G\n1,1.5\n2,#N/A\n3,9.91e37\n4,\n5,2\n", [1.5, np.nan, np.nan, np.nan, 2]),
    ],
)
def test_numbers_are_read_as_they_were_meant(tmp_path, text, values):
    (tmp_path / "lab.csv").write_text(text)
    (table,) = read_tables(tmp_path / "lab.csv")
    np.testing.assert_equal(table.columns[-1].values, values)


@pytest.mark.parametrize("header", ["", "n,G\n", "n,G\n#,uS\n"])
def test_the_titles_and_each_rows_line_are_kept(tmp_path, header):
    (tmp_path / "lab.csv").write_text(f"Targets in uS\n{header}1,1.5\n\n2,2.5\n3,3.5\n")
    (table,) = read_tables(tmp_path / "lab.csv")
    assert table.titles == ("Targets in uS",)
    assert (table.lines - header.count("\n")).tolist() == [2, 4, 5]


def test_a_letter_that_names_a_column_is_no_unit(tmp_path):
    (tmp_path / "lab.csv").write_text("Current A,Current B,Current (A)\n" + "1,2,3\n" * 3)
    (table,) = read_tables(tmp_path / "lab.csv")
    assert [bool(column.heading.unit) for column in table.columns] == [False, False, True]


def test_aligned_names_may_hold_spaces(tmp_path):
    (tmp_path / "lab.txt").write_text("Pulse number   Read current (nA)\n1 2.5\n2 3.5\n3 4.5\n")
    (table,) = read_tables(tmp_path / "lab.txt")
    assert [column.heading.role for column in table.columns] == ["pulse", "current"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("lab.csv", b"", "is empty"),
        ("lab.csv", b"pulse,G\n", "no table of numbers"),
        ("lab.csv", b"1,5\n2,5\n3,5\n", "two columns or one number"),
        ("lab.csv", b"n,G\n1,1,5\n2,2,5\n3,3,5\n", "more columns than their header"),
        ("lab.csv", b"n\tG\n1\t1,234\n2\t2,345\n3\t3,456\n", "line 2: .*decimals or thousands"),
        ("lab.csv", b"n;G\n1;950\n2;1.020\n3;1.100\n", "line 3: .*decimals or thousands"),
        ("lab.csv", b"n,G\n1,1.5\n2,2.5\n3,3.5\n4,about 4\n5,5.5\n", "line 5: 'about 4' is not"),
        ("lab.csv", b"n,G (\x81S)\n1,1.5\n", "save it as UTF-8"),
        ("lab.csv", "n,G\n1,1.5\n".encode("utf-16-le"), "byte-order mark"),
        ("lab.csv", b"n,G\n1,1.5\n2,2.5\n3,3.5\nfour,4.5\n", "line 5: 'four' is not"),
        ("lab.csv", b"G (uS)\nabout 1.5\n2.5\n3.5\n4.5\n", "line 2: 'about 1.5' is not"),
        ("lab.xlsx", b"n,G\n1,1.5\n", "not a readable table"),
    ],
)
def test_an_unreadable_or_ambiguous_file_is_named_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_tables(tmp_path / name)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding_is_read(tmp_path, encoding):
    (tmp_path / "lab.csv").write_text(clean_text("pulses").replace("uS", "\u00b5S"), encoding)
    found = fit_one("pulses", tmp_path / "lab.csv", encoding=encoding)
    np.testing.assert_equal([found.values], clean_fit("pulses"))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "lab.csv").open("wb") as file:
        file.truncate(rows.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 64 MB"):
        read_tables(tmp_path / "lab.csv")
