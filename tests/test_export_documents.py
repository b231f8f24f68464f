"""The workbook, recalculated by LibreOffice, and the equation, worked out from what it prints."""

import datetime
import html
import re
import shutil
import subprocess

import numpy as np
import pytest

import jaxnet
from tests.random_models import AWKWARD, MODELS, ROWS, case

openpyxl = pytest.importorskip("openpyxl")
every_model = pytest.mark.parametrize("name", MODELS)


def typed_rows(rows):
    """The cells that a user would type for a case."""
    table = rows.cells if rows.measured is None else np.hstack([rows.cells, rows.measured])
    return [
        [
            cell.astype(datetime.datetime)
            if isinstance(cell, np.datetime64)
            else None
            if cell != cell
            else cell
            for cell in row
        ]
        for row in table.tolist()
    ]


@pytest.fixture(scope="module")
def recalculated(tmp_path_factory):
    """The sheets of each workbook after typing into it, and of two as they were written."""
    soffice = shutil.which("soffice") or pytest.skip("LibreOffice is not installed")
    folder = tmp_path_factory.mktemp("workbooks")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jaxnet.files.exports.workbook._MOST_ROWS", ROWS + 3)
        for name, model in MODELS.items():
            jaxnet.export(model, folder / f"{name}.xlsx")
    for name in ("many_classes", "narx"):
        shutil.copy(folder / f"{name}.xlsx", folder / f"untouched_{name}.xlsx")
    for name in MODELS:
        book = openpyxl.load_workbook(folder / f"{name}.xlsx")
        rows = typed_rows(case(name))
        if name == "mixed":  # a label that it does not know, text for a number, and a loose label
            rows += [[*rows[0][:5], "b"], ["many", *rows[0][1:]], [1, 0, " AB ", *rows[0][3:]]]
        for row, cells in enumerate(rows, start=2):
            for column, value in enumerate(cells, start=1):
                cell = book["Predict"].cell(row, column)
                cell.value = value
                cell.data_type = "s" if isinstance(value, str) else cell.data_type
        book.save(folder / f"{name}.xlsx")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = [soffice, profile, "--headless", "--convert-to", "xlsx", "--outdir", "done"]
    subprocess.run([*command, *folder.glob("*.xlsx")], cwd=folder, check=True, capture_output=True)
    return {
        path.stem: {
            sheet.title: list(sheet.values)
            for sheet in openpyxl.load_workbook(path, data_only=True)
        }
        for path in (folder / "done").iterdir()
    }


@every_model
def test_the_workbook_agrees(name, recalculated):
    rows = case(name)
    table = np.array(recalculated[name]["Predict"][1 : ROWS + 1], dtype=object)
    table = table[:, len(typed_rows(rows)[0]) :]
    table[table == "#N/A"] = np.nan
    if (classes := rows.model.decoding.classes) is not None:
        table[:, 0] = [classes.tolist().index(label) for label in table[:, 0]]
    for key, values in rows.results.items():
        rows.check(key, table[:, : values.shape[1]])
        table = table[:, values.shape[1] :]


def test_the_workbook_shows_an_error_for_bad_cells_and_nothing_for_an_empty_row(recalculated):
    unknown, text, loose = (row[6] for row in recalculated["mixed"]["Predict"][ROWS + 1 :])
    assert (unknown, text) == ("#N/A", "#VALUE!")
    row = [1, 0, "ab", *case("mixed").cells[0, 3:]]
    assert loose == pytest.approx(jaxnet.predict(MODELS["mixed"], [row])[0, 0], rel=1e-12)
    assert not any(recalculated["plain"]["Predict"][-1][:4])


def test_an_untouched_workbook_works_out_its_example_on_opening(recalculated):
    for name, rows, step in (("many_classes", 1, "sum_3(1)"), ("narx", 6, "y_out(1)")):
        sheets = recalculated[f"untouched_{name}"]
        column = sheets["Predict"][0].index(step)
        worked_out = [row[column] for row in sheets["Predict"][1 : rows + 1]]
        stated = [row[name == "many_classes"] for row in sheets["About"][-rows:]]
        np.testing.assert_allclose(worked_out, stated, rtol=1e-9)


def test_names_stay_text_in_a_workbook(tmp_path):
    model = MODELS["many_classes"]
    jaxnet.export(model, tmp_path / "model.xlsx")
    book = openpyxl.load_workbook(tmp_path / "model.xlsx", read_only=True)
    headings = next(book["Predict"].rows)[:7]
    assert [cell.value for cell in headings] == [*model.encoding.names, *model.decoding.names]
    labels = [cell for row in book["Labels"].rows for cell in row if cell.value is not None]
    assert {cell.data_type for cell in (*headings, *labels)} == {"s"}
    assert {cell.value for cell in labels} >= set(AWKWARD)
    book.close()


FUNCTIONS = {
    None: lambda n: n,
    "tanh": np.tanh,
    "logsig": lambda n: 1 / (1 + np.exp(-n)),
    "poslin": lambda n: np.maximum(n, 0),
    "softmax": lambda n: np.exp(n) / np.exp(n).sum(),
    "hardlim": lambda n: np.heaviside(n, 1),
    "hardlims": lambda n: 2 * np.heaviside(n, 1) - 1,
    "satlin": lambda n: np.clip(n, 0, 1),
    "satlins": lambda n: np.clip(n, -1, 1),
    "radbas": lambda n: np.exp(-(n**2)),
    "tribas": lambda n: np.maximum(1 - abs(n), 0),
    "elliotsig": lambda n: n / (1 + abs(n)),
}
KINDS = {
    "value": lambda x, p, q: x,
    "asinh": lambda x, p, q: np.arcsinh((x - p) / q),
    "sine": lambda x, p, q: np.sin((x - p) / q),
    "level": lambda x, p, q: float(x == p),
    "known": lambda x, p, q: 1.0,
}


def tables(text):
    """Each table as a list of rows, and each row as a dict by heading."""
    found = []
    for block in re.findall(r"(?m)(?:^\|.*\n)+", text):
        headings, _, *rows = (
            [c.strip() for c in re.split(r"(?<!\\)\|", line)[1:-1]] for line in block.splitlines()
        )
        found.append(
            [dict(zip((h.strip("$") for h in headings), row, strict=True)) for row in rows]
        )
    return found


def column(table, heading, default=np.nan):
    return np.array(
        [float((row.get(heading) or str(default)).replace("∞", "inf")) for row in table]
    )


class Reader:
    """Someone who has only the printed page."""

    def __init__(self, text):
        self.text, self.sections = text, dict(re.findall(r"(?ms)^## (\w+)\n(.*?)(?=^## |\Z)", text))
        self.outputs = tables(self.sections["Outputs"])[0]
        self.networks = []
        shapes = re.findall(r"(?s)(?:(\d+) to )?(\d+)? computes? its output.*?\$\$(.*?)\$\$", text)
        layers = iter(tables(self.sections["Weights"]))
        for first, last, equations in shapes:
            lines = re.findall(
                r"&= (?:\\(?:operatorname\{)?(\w+)\}?\\left\()?W_\S+ \\, (.*) \+ b", equations
            )
            for _ in range(int(last or 1) - int(first or last or 1) + 1):
                self.networks.append([(f or None, sources, next(layers)) for f, sources in lines])
        self.shares = [float(w) for w in re.findall(r"share is \S+ = (\S+)\.\n", text)] or [1.0]

    def features(self, x):
        z = []
        for row in tables(self.sections["Inputs"])[-1] if "Inputs" in self.sections else []:
            p, q, g, c, s = (column([row], f"{letter}_i")[0] for letter in "pqgcs")
            value = x[int(row["j"]) - 1]
            z.append(
                ((g if np.isnan(value) else KINDS[row.get("Kind", "value")](value, p, q)) - c) / s
            )
        return np.array(z)

    def layers(self, network, inputs):
        signals = {"z": inputs, "v": inputs}
        for number, (function, sources, table) in enumerate(network, start=1):
            numbers = np.array([list(row.values())[1:] for row in table], dtype=float)
            stacked = np.concatenate([signals[name] for name in sources.strip("[]").split("; ")])
            signals["o"] = FUNCTIONS[function](numbers[:, 0] + numbers[:, 1:] @ stacked)
            signals[f"a_{{{number}}}"] = signals["o"]
        return signals

    def run(self, x, measured=None):
        centre, scale = column(self.outputs, "C_k"), column(self.outputs, "S_k")
        low, high = column(self.outputs, "L_k", -np.inf), column(self.outputs, "H_k", np.inf)
        z = [self.features(row) for row in x]
        if measured is None:
            each = [[self.layers(net, row)["o"] for net in self.networks] for row in z]
            return np.clip(centre + scale * np.einsum("m,rmk->rk", self.shares, each), low, high)

        taps = re.findall(r"([zf])\(t(?: - (\d+))?\)", re.search(r"v = \[(.*)\]", self.text)[1])
        fed = (re.search(r"\$f\(t\) = (\S+)\(t\)", self.text) or [0, "o"])[1]
        limit = float((re.search(r"exceeds (\S+)\. ", self.text) or [0, "inf"])[1])
        told, total, weight = (measured - centre) / scale, 0.0, 0.0
        for share, network in zip(self.shares, self.networks, strict=True):
            f, o = {}, []
            before = np.nan_to_num(told[0]) if fed == "o" else np.zeros(len(network[0][2]))
            for t in range(len(x)):
                v = [
                    z[max(t - int(d or 0), 0)] if s == "z" else f.get(t - int(d), before)
                    for s, d in taps
                ]
                signals = self.layers(network, np.concatenate(v))
                o.append(np.clip(signals["o"], (low - centre) / scale, (high - centre) / scale))
                f[t] = np.where(np.isnan(told[t]), o[t], told[t]) if fed == "o" else signals[fed]
            live = ~np.logical_or.accumulate(np.any(np.abs(o) > limit, axis=1, keepdims=True))
            total, weight = total + share * live * o, weight + share * live
        return np.where(np.isnan(measured), centre + scale * total / weight, measured)


@every_model
def test_the_printed_equation_agrees(name, tmp_path):
    rows = case(name)
    jaxnet.export(rows.model, tmp_path / "model.md")
    reader = Reader((tmp_path / "model.md").read_text("utf-8"))
    got = reader.run(rows.codes, rows.measured)
    if "probabilities" in rows.results:
        rows.check("probabilities", np.hstack([1 - got, got]) if got.shape[1] == 1 else got)
    else:
        rows.check("y", got)

    (example,) = tables(reader.sections["Example"])
    x, measured, y = (
        np.array([column(example, heading) for heading in example[0] if re.match(start, heading)]).T
        for start in ("x_", "measured", "y_|P_")
    )
    x = x.reshape(len(y), -1)
    np.testing.assert_allclose(reader.run(x, measured if measured.size else None), y, rtol=1e-9)


def test_names_stay_text_in_the_equation(tmp_path):
    model = MODELS["many_classes"]
    jaxnet.export(model, tmp_path / "model.md")
    inputs, levels, *_ = tables((tmp_path / "model.md").read_text("utf-8"))
    printed = [row["Name"] for row in inputs] + [row["Category"] for row in levels]
    assert not any(re.search(r"[*_<>$`\[]", re.sub(r"\\.", "", text)) for text in printed)
    read = [html.unescape(re.sub(r"\\(.)", r"\1", text)) for text in printed]
    assert read == [*model.encoding.names, *sorted(AWKWARD), "A", "a"]
