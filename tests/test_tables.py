"""Reading tables as people save them, and writing CSV."""

import csv
import datetime
import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import jaxnet
from jaxnet.files.tables import Table, csv_bytes, grid

_rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "T °C": _rng.uniform(-20, 90, 12).round(2),
        "flow rate": _rng.uniform(0, 2, 12).round(4),
        "métal": ["Pd", "Pt", "Ni"] * 4,
        "yield": _rng.uniform(1000, 3000, 12).round(1),
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, BODY = TEXT.split("\n", 1)
MEANS = CLEAN.mean(numeric_only=True).to_numpy()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return jaxnet.read_table(path, **options)

    return read


def workbook(sheets, merged=()):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for cells in merged:
                sheet.merge_range(cells, "")
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


CELLS = [list(CLEAN), *CLEAN.to_numpy().tolist()]
SAVED = {
    "clean": TEXT,
    "decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "tabs and decimal commas": CLEAN.to_csv(index=False, sep="\t", decimal=","),
    "aligned": CLEAN.to_csv(index=False, sep=" ").replace(" P", "   P").replace("\n", "\n  "),
    "thousands": CLEAN.assign(**{"yield": CLEAN["yield"].map("{:,}".format)}).to_csv(index=False),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.replace(",", "\t").encode("utf-16"),
    "Windows-1252 and CRLF": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "Excel's hint": "sep=|\n" + TEXT.replace(",", "|"),
    "title": "Runs of May, by A. N. Other\n\n" + TEXT,
    "padded title": "Runs,,,\nDate:,2024-05-01,,\n,,,\n" + TEXT,
    "comments": "# made by hand\n" + TEXT + "# the end\n",
    "empty rows and columns": "".join(f",{line},,\n,,,,,,\n" for line in TEXT.splitlines()),
    "stray spaces": TEXT.replace(",", " , ").replace("flow rate", "flow  rate"),
    "units": f"{HEADER}\n°C,m3/h,,g\n{BODY}",
    "units in brackets": f"{HEADER}\n[°C],[1/s],[-],[%]\n{BODY}",
    "mean": TEXT + "{:.2f},{:.2f},Mean,{:.1f}\n".format(*MEANS),
    "mean among numbers": TEXT + "Mean,{1:.2f},,{2:.1f}\nSD,0.5,,500\n".format(*MEANS),
    "unlabelled mean": TEXT + "\n{},{},,{}\n".format(*MEANS),
    "unlabelled mean and spread": TEXT
    + "".join("{:.3f},{:.3f},,{:.1f}\n".format(*v) for v in (MEANS, CLEAN.std(numeric_only=True))),
    "accents apart": TEXT.replace("é", "e\u0301"),
    "total": TEXT + "{},{},TOTAL,{}\n".format(*12 * MEANS),
    "footnote": TEXT + "\nSource: our laboratory\n",
    "header again": TEXT.replace(BODY.splitlines()[6], f"{HEADER}\n{BODY.splitlines()[6]}"),
    "a slip of the shift key": TEXT.replace("Pd", "PD", 1),
    "workbook": workbook({"About": [["Notes"]], "Data": [["Runs"], [], *CELLS]}),
    "settings": "Gain,5,Offset,0.2\nOperator,Ann,Lab,North\n\n" + TEXT,
    "settings with no gap": "Gain,5,Offset,0.2\nRate,100,Range,10\n" + TEXT,
    "a ruled header": f"{HEADER}\n-----,---,-----,---\n{BODY}",
    "Excel's guard": HEADER + "\n" + re.sub(r"[^,\n]+", r'="\g<0>"', BODY),
    "Parquet": CLEAN.to_parquet(),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_clean_table(read, form):
    assert read(SAVED[form]).to_dict("list") == CLEAN.to_dict("list")


def test_rows_keep_their_numbers_and_the_notes_say_what_was_left_out(read):
    table = read(f"Title\n{HEADER}\n°C,m3/h,,g\n{BODY}1,1,Mean,1\n")
    assert table.index.tolist() == list(range(4, 16))
    assert table.attrs["notes"] == [
        "Read 12 rows and 4 columns from table (utf-8 text, separated by commas)",
        "Numbers: T °C, flow rate, yield",
        "Categories: métal (3 levels)",
        "Left out row 1: above the table",
        "Left out row 3: units",
        "Left out row 16: a summary of other rows",
    ]


def test_without_a_header_columns_go_by_number(read):
    table = read(BODY, columns=[1, -1])
    assert list(table) == ["column1", "column4"]
    np.testing.assert_array_equal(table, CLEAN.iloc[:, [0, -1]])


def test_sheets_rows_and_columns_can_be_chosen(read):
    book = workbook({"First": CELLS[:3], "Second": CELLS})
    assert "'Second'" in read(book).attrs["notes"][0]
    table = read(book, sheet="second", rows="3-5,12-", columns=["YIELD "])
    assert table["yield"].to_dict() == {row: CELLS[row - 1][3] for row in (3, 4, 5, 12, 13)}


def test_a_workbook_keeps_its_dates_merged_labels_and_points(read):
    day = datetime.datetime(2024, 2, 1)
    rows = [["batch", "day", "x"], ["a", day, 1.234], [None, day, 5.678], ["b", day, 9.012]]
    table = read(workbook({"S": rows}, merged=["A2:A3"]), decimal=",")
    assert table.to_dict("list") == {
        "batch": [*"aab"],
        "day": [day] * 3,
        "x": [1.234, 5.678, 9.012],
    }


def test_a_workbooks_text_has_a_decimal_mark_of_its_own(read):
    rows = [["stored", "mixed", "grouped"], [1.234, "1,5", "1.200"], [5.678, 2.5, 950]]
    assert read(workbook({"S": rows})).to_numpy().tolist() == [
        [1.234, 1.5, 1200],
        [5.678, 2.5, 950],
    ]


def test_parquet_keeps_its_kinds(read):
    columns = {"code": pd.Categorical([1, 2]), "wait": pd.to_timedelta([1.5, 60], "s")}
    table = read(pd.DataFrame({**columns, "list": [[1], [2]]}).to_parquet())
    assert table.to_dict("list") == {"code": ["1", "2"], "wait": [1.5, 60]}
    assert "binary columns list" in table.attrs["notes"][0]


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "-", "?", "#N/A", "#DIV/0!", "null", "."])
def test_spellings_of_a_gap(read, gap):
    table = read(f"x,y\n{gap},1\n2.5,2\n3.5,{gap}\n")
    np.testing.assert_array_equal(table, [[np.nan, 1], [2.5, 2], [3.5, np.nan]])


def test_labels_that_look_like_something_else_are_kept(read):
    labels = ["Co", "CO", "None", "Na", "total", "AABB", "aabb"] * 3
    table = read("kind,y\n" + "".join(f"{label},{n * n}\n" for n, label in enumerate(labels)))
    assert table["kind"].tolist() == labels


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("400,450,500,y\n3,2,7,1\n", {"400": [3], "450": [2], "500": [7], "y": [1]}),
        ("2theta,10mm,y\n3,2,7\n", {"2theta": [3], "10mm": [2], "y": [7]}),
        ("a,a\n1,2\n", {"a (column 1)": [1], "a (column 2)": [2]}),
        ("In,,Out,\nT,P,T,x\n1,5,3,4\n", {"In T": [1], "P": [5], "Out T": [3], "x": [4]}),
        ("Run,In,,y\n,T,P,\n1,5,3,4\n", {"Run": [1], "In T": [5], "In P": [3], "y": [4]}),
        ("a,b\n1,7,8\n2,5,3\n", {"Unnamed: 0": [1, 2], "a": [7, 5], "b": [8, 3]}),
        ("t (s)  T [K]\n1  2\n3  4\n", {"t (s)": [1, 3], "T [K]": [2, 4]}),
        ("Lot no.,hour,plot\n007,07,01\n", {"Lot no.": ["007"], "hour": [7], "plot": [1]}),
        ("# a b\n1 2\n3 4\n", {"a": [1, 3], "b": [2, 4]}),
    ],
)
def test_unusual_headers(read, content, expected):
    assert read(content).to_dict("list") == expected


def test_the_centre_point_of_a_design_is_a_sample(read):
    corners = "".join(f"{a},{b},{c}\n" for a in (100, 200) for b in (10, 50) for c in (1.5, 3.5))
    assert len(read(f"a,b,c\n{corners}150,30,2.5\n")) == 9


def test_a_last_row_that_is_the_mean_by_chance_is_a_sample(read):
    assert len(read("x\n11\n47\n23\n38\n52\n19\n32\n")) == 7


def test_a_rare_spelling_is_a_slip_even_of_a_short_label(read):
    assert set(read("metal,y\n" + "Co,1\n" * 40 + "CO,2\n" * 2)["metal"]) == {"Co"}


def test_a_workbooks_durations_are_hours(read):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["wait", 1.5, 1 / 32], book.add_format({"num_format": "[h]:mm"}))
    assert read(file.getvalue())["wait"].tolist() == [36, 0.75]


def test_the_third_step_of_a_ramp_is_not_a_total(read):
    assert len(read("a,b\n10.25,1.125\n20.5,2.25\n30.75,3.375\n")) == 3


def test_ratios_are_labels_unless_a_model_took_them_as_numbers(read, tmp_path):
    assert read("mix ratio,duration\n1:10,1:10\n1:30,1:30\n").loc[3].tolist() == ["1:30", 1.5]
    assert Table(tmp_path / "table").frame(["mix ratio"], {"mix ratio": "number"}).iloc[1, 0] == 1.5


@pytest.mark.parametrize(
    ("row", "earlier", "month"),
    [
        ("01/02/2024,13/02/2024", None, 2),
        ("01/02/2024,02/13/2024", None, 1),
        ("01/02/2024,1", "mdy", 1),
        ("01.02.2024,1", "mdy", 2),
        ("13/02/2024,1", "mdy", 2),
    ],
)
def test_the_order_of_a_date_comes_from_the_nearest_evidence(tmp_path, row, earlier, month):
    (tmp_path / "t").write_text(f"a,b\n{row}\n")
    assert Table(tmp_path / "t", like={"dates": earlier}).frame(["a"])["a"][2].month == month


def test_a_subtotal_is_not_a_sample(read):
    table = read("g,x,y\na,1.1,20.2\na,3.3,40.4\nAverage,2.2,30.3\n" + "b,7.7,1.5\nb,9.1,4.5\n" * 6)
    assert table.index.tolist() == [2, 3, *range(5, 17)]


def test_codes_for_a_gap(read):
    def table(first, second):
        return "x,y\n" + "".join(f"{n}.5,{n * n}\n" for n in range(9)) + f"{first},{second}\n"

    assert read(table(-999, 3))["x"].isna().sum() == 1
    assert read(table(-200, -200)).isna().sum().tolist() == [1, 1]
    with pytest.raises(ValueError, match=r"-200 in row 11 .* --missing -200 or --missing none"):
        read(table(-200, 3))
    assert read(table(-200, 3), missing=[])["x"].min() == -200
    assert read(table("-200.0", "BDL"), missing=[-200, "BDL"]).isna().sum().tolist() == [1, 1]
    with pytest.raises(ValueError, match="--missing -999"):  # in y it lies among the others
        read(table(-999, -999) + "9.5,-2000\n")
    assert read("x\n" + "\n".join(map(str, range(-200, 900, 100))))["x"].min() == -200


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["13/02/2024", "01/03/2024"], {}, ["2024-02-13", "2024-03-01"]),
        (["2/13/24 1:30 PM", "3/1/24 0:00"], {}, ["2024-02-13 13:30", "2024-03-01"]),
        (["01.02.2024", "01.03.2024"], {}, ["2024-02-01", "2024-03-01"]),
        (["01/02/2024", "01/03/2024"], {"dates": "mdy"}, ["2024-01-02", "2024-01-03"]),
        (["13-Feb-2024", "2024-03-01T02:00+02:00"], {}, ["2024-02-13", "2024-03-01"]),
        (["24-01-15", "24-01-16"], {"dates": "ymd"}, ["2024-01-15", "2024-01-16"]),
        (["31/12/69", "30/12/68"], {}, ["1969-12-31", "2068-12-30"]),
        (["70:30", "50:50"], {}, ["70:30", "50:50"]),
        (["1" * 20, "1" * 19 + "2"], {}, ["1" * 20, "1" * 19 + "2"]),
        (["0:00:36", "2:30:00"], {}, [0.01, 2.5]),
        (["18.30.00", "00.00.00"], {}, [18.5, 0]),
        (["12:15 AM", "1:30:00 pm"], {}, [0.25, 13.5]),
        (["12.5%", "50%"], {}, [0.125, 0.5]),
        (["$5.50", "-$2"], {}, [5.5, -2]),
        (["1.234", "5.678"], {"decimal": ","}, [1234, 5678]),
        (["1e30", "2"], {}, [1e30, 2]),
        (["1.5D+02", "−3"], {}, [150, -3]),
        (["TRUE", "false"], {}, ["True", "False"]),
        (["1.0", "02"], {"categories": "x"}, ["1", "02"]),
    ],
)
def test_kinds_of_column(read, cells, options, expected):
    column = read("x;y\n" + "".join(f"{cell};1\n" for cell in cells), **options)["x"]
    convert = pd.Timestamp if column.dtype.kind == "M" else lambda value: value
    assert column.tolist() == list(map(convert, expected))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x,y\n1,1\n<0.05,2\n3,3\n4.o,4\n", {}, r"'<0.05' in row 3, '4.o' in row 5"),
        ("x,y\n1,1\n" + "n.d.,2\n" * 9 + "2,1\n3,1\n", {}, "'n.d.' in row 3.* and 4 more"),
        ("x,y\n1,1\n2,2\n3,3\n4,oops\n", {}, "'oops' in row 5"),
        ("s,x\nA,n.d.\nB,2\nC,3\nD,lost\n", {}, "'n.d.' in row 2, 'lost' in row 5"),
        ("x,y\n1 kg,1\n2 kg,2\n", {}, "should hold numbers"),
        *(
            (f"x,y\n{cell},1\n{cell},2\n", {}, "should hold numbers")
            for cell in ("1.2 ± 0.1", "1.23(4)", "2×10^3", "9.5 kg/m3", "12:30.5")
        ),
        ("s,x\nr1,failed\nr2,2\nr3,3\n", {}, "'failed' in row 2"),
        ("x,y\n59:10,1\n1:02:03,2\n", {}, "one form.*'59:10' in row 2"),
        ("x\ty\n1.200\t1\n950\t2\n", {}, "decimals or thousands"),
        (workbook({"S": [["x", "y"], ["1,500", 1], [2.25, 2]]}), {}, "decimals or thousands"),
        ("x,y\n24-01-15,1\n24-01-16,2\n", {}, "--dates ymd"),
        ("x,y\n01/01/2024,01/02/2024\n", {}, "--dates dmy"),
        ("x,y\n1,5,2\n3,5,4\n", {}, "2 names.*decimal commas"),
        ("x;y\n1;0.5\n".encode("utf-16-le"), {}, "--encoding"),
        (TEXT.encode("cp1252"), {"encoding": "utf-8"}, "can't decode"),
        ("Flow rate  y\n1 2\n3 5\n", {"columns": "y"}, "no header; see --header"),
        (workbook({"A": CELLS, "B": CELLS}), {"columns": "z"}, "--sheet chooses.*'B'"),
        ("x,y\n1,1\n1e999,2\n", {}, "'1e999' in row 3"),
        ("x;y\n1.5;1\n2,5;2\n3.5;3\n", {}, "'2,5' in row 3"),
        ("x;y\n1.234;1\n5.678;2\n", {}, "decimals or thousands.*--decimal"),
        ("x\ty\n1,234\t1\n5,678\t2\n", {}, "decimals or thousands"),
        ("x,y\n01/02/2024,1\n", {}, "--dates dmy"),
        ("x,y\n2024-01-02,1\n2024-13-01,2\n2024-01-03,3\n", {}, "'2024-13-01' in row 3"),
        ("x,y,z\n1,2,3\n4,5\n6,7,8\n", {}, "row 3 has 2 cells"),
        ("x,y\n1,2\n4,5,5\n6,7\n", {}, "row 3 has 3 cells"),
        ('x,y\n1,"2\n3,4\n', {}, "quotation mark"),
        ("", {}, "empty"),
        ("\n \n", {}, "no rows|empty"),
        ("x,y\n", {}, "no rows"),
        (bytes(range(256)), {}, "not a workbook, Parquet, or text"),
        (SAVED["workbook"][:500], {}, "damaged"),
        (SAVED["Parquet"][:500], {}, "damaged"),
        (TEXT, {"columns": ["yeild"]}, "did you mean 'yield'"),
        (TEXT, {"columns": [9]}, "numbered 1 to 4"),
        (TEXT, {"rows": "5-2"}, "row numbers and ranges"),
        (TEXT, {"sheet": 2}, "no sheets"),
        (TEXT, {"encoding": "klingon"}, "no encoding"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_doubtful_file_is_refused_with_its_cause(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def test_a_typo_in_a_column_that_is_not_wanted_does_no_harm(read):
    assert read("x,y\n1,1\n<0.05,2\n3,3\n", columns="y")["y"].tolist() == [1, 2, 3]


def test_limits(read, monkeypatch):
    with pytest.raises(ValueError, match="limit of 20,000 columns"):
        read("1," * 20_001 + "\n")
    monkeypatch.setattr(grid, "MAX_CELLS", 40)
    for form in ("clean", "workbook", "Parquet"):
        with pytest.raises(ValueError, match="limit of 40 cells"):
            read(SAVED[form])
    monkeypatch.setattr(grid, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 20_000)
    for content in (TEXT * 100, packed.getvalue()):
        with pytest.raises(ValueError, match="limit of 10,000 bytes"):
            read(content)


@pytest.mark.parametrize("seed", range(30))
def test_random_tables_lose_no_row_and_no_bit(read, seed):
    rng = np.random.default_rng(seed)
    rows, width = rng.integers(1, 40), rng.integers(2, 7)
    values = rng.normal(size=(rows, width)) * 10.0 ** rng.integers(-9, 9, width)
    values = np.where(rng.random(width) < 0.4, rng.integers(0, 6, (rows, width)), values)
    values[:, 1:][rng.random((rows, width - 1)) < 0.1] = np.nan
    frame = pd.DataFrame(values).add_prefix("v")
    sep, decimal = [",.", ";,", "\t.", "\t,", " ."][seed % 5]
    saved = frame.to_csv(index=False, sep=sep, decimal=decimal, na_rep="NA")
    for content in (saved, csv_bytes(frame)):
        np.testing.assert_array_equal(read(content), values)


def test_written_text_is_never_a_formula_and_reads_back(read):
    texts = ["=1+1", "+cmd", "-x", "@SUM(A1)", 'say "a,b"']
    content = csv_bytes({"=name": texts, "value": [-1.5, None, np.nan, 2, 3]})
    rows = list(csv.reader(io.StringIO(content.decode())))
    assert [row[0] for row in rows] == ["'=name", "'=1+1", "'+cmd", "'-x", "'@SUM(A1)", texts[-1]]
    assert [row[1] for row in rows[1:]] == ["-1.5", "", "", "2", "3"]
    assert read(content)["=name"].tolist() == texts
    assert csv_bytes({"a": ["\t=1", "b\r=2"]}) == b'a\n\'\t=1\n"b\n=2"\n'


@pytest.mark.parametrize(
    ("name", "clean", "columns"),
    [
        ("Concrete_Data.xls", "concrete", 9),
        ("ENB2012_data.xlsx", "energy", 9),
        ("winequality-red.csv", "wine", 12),
        ("yacht_hydrodynamics.data", "yacht", 7),
    ],
)
def test_published_files_agree_with_their_clean_copies(data, name, clean, columns):
    table = jaxnet.read_table(data / "as-published" / name).iloc[:, :columns]
    expected = pd.read_csv(data / "uci" / f"{clean}.csv")
    np.testing.assert_allclose(np.sort(table, axis=0), np.sort(expected, axis=0), atol=0.051)


def test_the_published_files_without_a_clean_copy(data):
    path = data / "as-published" / "airfoil_self_noise.dat"
    np.testing.assert_array_equal(jaxnet.read_table(path), np.loadtxt(path))
    path = data / "as-published" / "AirQualityUCI-first-300-lines.csv"
    table = jaxnet.read_table(path)
    expected = pd.read_csv(path, sep=";", decimal=",", na_values=["-200", "-200,0"])
    np.testing.assert_allclose(table.iloc[:, 2:], expected.iloc[:, 2:15])
    assert table["Date"].tolist() == pd.to_datetime(expected["Date"], dayfirst=True).tolist()
    assert table["Time"].tolist() == expected["Time"].str[:2].astype(int).tolist()
