"""Workbooks as spreadsheets and pandas save them."""

import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

KEEP_ALL = "--label y --sensitive g --strength 0 --force"
SPLIT = "split a.xlsx --labels tag --group patient --folds 2 --json"
VISITS = [[100 + row // 4, ["oak", "elm"][row % 3 == 0]] for row in range(80)]


@pytest.fixture
def staff():
    """200 men, of whom 160 are hired, and 200 women, of whom 40 are."""
    hired = np.repeat([1, 0, 1, 0], [160, 40, 40, 160])
    return pd.DataFrame({"sex": np.repeat(["m", "f"], 200), "id": range(400), "hired": hired})


def save(rows, names=("patient", "tag"), merged=(), id_format="General"):
    book = openpyxl.Workbook()
    for row in [names, *rows]:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell in book.active["A"]:
        cell.number_format = id_format
    book.save("a.xlsx")


def written():
    return list(map(list, openpyxl.load_workbook("out.xlsx").active.values))


def test_merged_cells_give_their_value_to_every_row(run, staff):
    staff.set_index(["sex", "id"]).to_excel("merged.xlsx")
    run("debias merged.xlsx --label hired --sensitive sex -o out.csv")
    by_sex = pd.read_csv("out.csv").groupby("sex")["hired"].agg(["size", "mean"])
    assert by_sex.to_dict("index") == {sex: {"size": 200, "mean": 0.5} for sex in "fm"}


def test_a_merged_title_is_no_row_and_a_merged_name_reaches_the_header(run):
    rows = [["g", "Outcome"], [None, "y", "z"], ["a", 0], ["b", 1, 2]]
    save(rows, ["Staff"], merged=["A1:C1", "A2:A3", "B4:C4"])
    assert run(f"debias a.xlsx {KEEP_ALL} --header 3 -o -").out == "g,y,z\na,0,0\nb,1,2\n"
    save([["g", "y"], ["a", 0], ["b", 1]], ["Staff"], merged=["A1:B1"])
    assert run(f"debias a.xlsx {KEEP_ALL} -o -").out == "g,y\na,0\nb,1\n"


@pytest.mark.parametrize("engine", ["xlsxwriter", "openpyxl"])
def test_formulas_that_were_never_calculated_are_refused(run, staff, engine):
    formulas = [f"=IF(C{row}>0.5,1,0)" for row in range(2, 402)]
    staff.assign(decided=formulas).to_excel("a.xlsx", index=False, engine=engine)
    flags = "a.xlsx --label hired --sensitive sex"
    gate = f"audit {flags} --prediction decided --max-statistical-parity 0.1"
    for line in (gate, f"debias {flags} -o out.csv"):
        assert "Cell D2 has a formula that was never calculated" in run(line, 2).err
    run(f"audit {flags}")  # which does not use them


def test_a_calculated_formula_is_its_result(run):
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["g", "y"], ["a"], ["b"]]):
            sheet.write_row(number, 0, row)
        sheet.write_formula("B2", "=1-1", None, 0)
        sheet.write_formula("B3", "=2-1", None, 1)
    assert run(f"debias a.xlsx {KEEP_ALL} -o -").out == "g,y\na,0\nb,1\n"


def test_an_error_cell_is_named_or_passed_on(run):
    save(
        [["#REF!" if row % 10 == 1 else patient, tag] for row, (patient, tag) in enumerate(VISITS)]
    )
    message = run(SPLIT, 2).err
    assert "'patient', at line 3, has the spreadsheet error #REF!" in message
    assert "--unknown" not in message  # which would leave rows with no id
    run("split a.xlsx --labels tag --folds 2 --independent -o out.csv")
    assert pd.read_csv("out.csv")["patient"][1] == "#REF!"
    assert "error #REF!" in run("split out.csv --labels tag --group patient --folds 2", 2).err


def test_a_footnote_is_no_row(run):
    save([*VISITS, [], ["Source: the clinic's records"]])
    assert "Line 83 starts with" in (err := run(SPLIT, 2).err)
    assert "--lines ..81" in err
    assert run(f"{SPLIT} --lines ..81").json["rows"] == 80


@pytest.mark.parametrize(("suffix", "other"), [("xlsx", "{:05}"), ("csv", "{}.0")])
def test_no_patient_lands_in_two_parts_by_two_spellings(run, suffix, other):
    rows = [[other.format(n) if row % 2 else n, tag] for row, (n, tag) in enumerate(VISITS)]
    if suffix == "csv":
        pd.DataFrame([["X1", "oak"], *rows], columns=["patient", "tag"]).to_csv("a.csv")
    else:
        save(rows, id_format="00000")
    for flags in ("", "--case merge"):
        run(f"split a.{suffix} --labels tag --group patient --folds 2 -o out.csv --force {flags}")
        parts = pd.read_csv("out.csv")[-80:]
        assert parts.groupby(parts["patient"].astype(float))["split"].nunique().tolist() == [1] * 20
    line = f"debias a.{suffix} --label tag --sensitive patient"
    assert "'100'" in run(line, 2).err


def test_a_hidden_sheet_is_read_only_when_asked_for(run):
    with xlsxwriter.Workbook("a.xlsx") as book:
        for title, row in (("Notes", ["About"]), ("Old", ["g", "y"])):
            sheet = book.add_worksheet(title)
            sheet.write_row(0, 0, row)
            sheet.write_row(1, 0, ["a", 1])
            sheet.write_row(2, 0, ["b", 0])
        sheet.hide()
    assert "'Old' are hidden" in run(f"debias a.xlsx {KEEP_ALL}", 2).err
    assert run(f"debias a.xlsx {KEEP_ALL} --sheet old -o -").out == "g,y\na,1\nb,0\n"


def test_two_sheets_with_the_columns_need_a_choice(run):
    with pd.ExcelWriter("a.xlsx") as writer:
        for y, title in enumerate(["train", "test"]):
            pd.DataFrame({"g": ["a", "b"], "y": [y, 2]}).to_excel(
                writer, sheet_name=title, index=False
            )
    assert "--sheet" in run(f"debias a.xlsx {KEEP_ALL}", 2).err
    assert run(f"debias a.xlsx {KEEP_ALL} --sheet test -o -").out == "g,y\na,1\nb,2\n"


def test_strict_open_xml_is_read(run):
    save([["a", 0], ["b", 1], ["b", "#N/A"]], ["g", "y"])
    strict = {
        "schemas.openxmlformats.org/spreadsheetml/2006": "purl.oclc.org/ooxml/spreadsheetml",
        "schemas.openxmlformats.org/officeDocument/2006": "purl.oclc.org/ooxml/officeDocument",
    }
    with zipfile.ZipFile("a.xlsx") as usual, zipfile.ZipFile("b.xlsx", "w") as archive:
        for name in usual.namelist():
            text = usual.read(name).decode()
            for pair in strict.items():
                text = text.replace(*pair)
            archive.writestr(name, text)
    assert "'y', at line 4" in run(f"debias b.xlsx {KEEP_ALL}", 2).err
    assert run(f"debias b.xlsx {KEEP_ALL} --lines ..3 -o -").out == "g,y\na,0\nb,1\n"


@pytest.mark.parametrize("name", ["staff.xls", "staff.ods"])
def test_other_spreadsheets_are_read(run, cases, name):
    assert run(f"debias {name} {KEEP_ALL} -o -").out == "g,y,note\na,0,x\nb,1,\n"
    cells = run(f"debias {name} --label y --sensitive note --json").json["cells"]
    assert {cell["group"] for cell in cells} == {"x", None}


def test_merged_cells_of_an_ods_file_are_never_taken_for_blanks(run, cases):
    run(f"debias merged.ods {KEEP_ALL}")  # which neither reads nor writes them
    for flags in (f"{KEEP_ALL} -o out.csv", "--label y --sensitive site"):
        assert "'site' has a cell that is blank, merged" in run(f"debias merged.ods {flags}", 2).err


def test_an_error_in_an_xls_file_is_named_or_passed_on(run, cases):
    assert run(f"debias error.xls {KEEP_ALL} -o -").out == "g,y,ratio\na,0,0.5\nb,1,#DIV/0!\n"
    assert "at line 3, has the" in run("debias error.xls --label y --sensitive ratio", 2).err


def test_a_long_whole_number_keeps_the_digits_that_the_sheet_shows(run):
    codes = [12 * 10**16, 12 * 10**16 + 1000, 10**15 + 1, 10**20]
    save([[code, "a", number % 2] for number, code in enumerate(codes)], ["code", "g", "y"])
    lines = run(f"debias a.xlsx {KEEP_ALL} -o -").out.splitlines()
    assert [line.split(",")[0] for line in lines[1:]] == list(map(str, codes))


def test_a_duration_that_a_sheet_would_change_is_text(run):
    took = pd.to_timedelta([1500, 1501, 2000, -2000], unit="us")
    pd.DataFrame({"took": took, "g": "a", "y": [0, 1] * 2}).to_parquet("in.parquet")
    run(f"debias in.parquet {KEEP_ALL} -o out.xlsx")
    cells = [row[0] for row in written()[1:]]
    assert [isinstance(cell, str) for cell in cells] == [True, True, False, True]
    assert list(map(pd.Timedelta, cells[:3])) == list(took[:3])


def test_a_workbook_keeps_its_types_and_its_text_stays_text(run):
    values = [
        ["g", "y", "zip", "day", "moment", "mixed", "share", "hour", "took", "is"],
        ["a", 0, "01000", date(2020, 1, 2), datetime(2020, 1, 2), "=1+1", 0.1, time(3), None, True],
        ["b", 1, "{=A1}", None, datetime(2020, 1, 2, 3), 2, 1, None, timedelta(2), False],
    ]
    book = openpyxl.Workbook()
    book.active.append(["About"])
    sheet = book.create_sheet("Staff")
    for row in [["Staff in 2020"], [], *values]:
        sheet.append(row)
    sheet["F4"].data_type = "s"
    book.save("a.xlsx")
    assert "Only the sheet 'Staff'" in run(f"debias a.xlsx {KEEP_ALL} -o out.xlsx").err
    assert run(f"debias a.xlsx {KEEP_ALL} -o -").out.splitlines()[1:] == [
        "a,0,01000,2020-01-02,2020-01-02 00:00:00,'=1+1,0.1,03:00:00,,True",
        'b,1,{=A1},,2020-01-02 03:00:00,2,1,,"2 days, 0:00:00",False',
    ]
    values[1][3] = datetime(2020, 1, 2)  # openpyxl reads no plain dates
    assert written() == values
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert (sheet["F2"].data_type, sheet["C3"].data_type) == ("s", "s")
    assert sheet["D2"].number_format == "yyyy-mm-dd"
    assert "no column 'y'" in run(f"debias a.xlsx {KEEP_ALL} --sheet sheet", 2).err


def test_a_workbook_holds_every_digit(run):
    table = pa.table({"g": ["a", "b"], "y": [0, 1], "x": [0.1 + 0.2, None], "id": [2**60, 1]})
    pq.write_table(table, "in.parquet")
    run(f"debias in.parquet {KEEP_ALL} -o out.xlsx")
    assert written()[1] == ["a", 0, 0.1 + 0.2, str(2**60)]


def test_a_name_like_an_escape_code_stays_as_it_was(run):
    Path("tiles.csv").write_text("file,tag\n" + "tile_x1024_y2048.png,oak\nb.png,elm\n" * 2)
    run("split tiles.csv --labels tag --folds 2 -o out.xlsx")
    assert written()[1][0] == "tile_x1024_y2048.png"
    sheet = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    assert sheet.to_python()[1][0] == "tile_x1024_y2048.png"


@pytest.mark.parametrize(
    "cell",
    ["x" * 40_000, "\N{DECIDUOUS TREE}" * 20_000, "a_x1024_x2048_"],
    ids=["long", "emoji", "codes"],
)
def test_what_a_workbook_cannot_hold_is_refused(run, cell):
    pd.DataFrame({"g": ["a", "b"], "y": [0, 1], "note": cell}).to_csv("a.csv", index=False)
    assert "cannot hold the cell" in run(f"debias a.csv {KEEP_ALL} -o out.xlsx", 2).err
    assert cell in run(f"debias a.csv {KEEP_ALL} -o -").out


def test_a_cell_in_the_far_corner_gets_a_quick_refusal(run):
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "g")
        sheet.write("XFD1048576", "x")
    assert "limit" in run(f"debias a.xlsx {KEEP_ALL}", 2).err
