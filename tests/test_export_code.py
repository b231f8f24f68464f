"""Exports as C, Python, MATLAB and ONNX, each run by its own tools and compared with jaxnet."""

import ast
import dataclasses
import json
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.io

import jaxnet
from jaxnet.cli.main import main
from jaxnet.files.exports import formula
from tests.random_models import MODELS, ROWS, case, committee, quantities

NAMES = [*MODELS, *range(16)]  # a number is the seed of a random model
every_model = pytest.mark.parametrize("name", NAMES)
STRICT = "-std=c99 -pedantic -Wall -Wextra -Wshadow -Wconversion -Wmissing-prototypes -Werror"


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def test_the_cases_reach_what_they_are_for():
    assert np.isnan(case("cascade").results["y"]).any()
    assert {490, 505} & set(case("mixed").results["y"][:, 0])
    assert all(len(np.unique(case(n).results["y"])) > 1 for n in ("two_classes", "many_classes"))
    with pytest.warns(RuntimeWarning, match="1 of 3 members diverged"):
        jaxnet.forecast(MODELS["nar"], None, case("nar").measured)


def c_array(name, table):
    rows = (",".join(map(repr, [*row, 0.0])).replace("nan", "NAN") for row in table.tolist())
    return f"const double {name}[][{table.shape[1] + 1}] = {{{{{'},{'.join(rows)}}}}};"


@pytest.fixture(scope="module")
def from_c(tmp_path_factory):
    """What one program prints that calls every export on every row."""
    gcc, folder, calls = program("gcc"), tmp_path_factory.mktemp("c"), []
    for name in NAMES:
        model = case(name).model
        jaxnet.export(model, folder / f"{name}.c", name=f"run_{name}")
        rows, results = case(name), case(name).results
        start, call = c_array("x", rows.codes), f"run_{name}(x[t], y);"
        if model.memory:
            start += c_array("told", rows.measured) + f"run_{name}_state state = {{0}};"
            call = f"run_{name}(&state, x[t], t > 5 ? 0 : told[t], y);"
            call += "double *expected = state.expected;"
        elif "probabilities" in results:
            call += f"double probabilities[9]; run_{name}_probabilities(x[t], probabilities);"
        for key, values in results.items():
            call += f"for (int k = 0; k < {values.shape[1]}; k++) "
            call += f'printf("{name} {key} %.17g\\n", {key}[k]);\n'
        calls.append(f"{{{start} for (int t = 0; t < {ROWS}; t++) {{double y[9]; {call}}}}}")
    includes = "".join(f'#include "{name}.c"\n' for name in NAMES)
    (folder / "main.c").write_text(
        f"#include <stdio.h>\n{includes}int main(void) {{{''.join(calls)}}}\n"
    )
    subprocess.run(
        [gcc, *STRICT.split(), "main.c", "-o", "main.exe", "-lm"], cwd=folder, check=True
    )
    printed = subprocess.run([folder / "main.exe"], capture_output=True, text=True, check=True)
    return [line.split() for line in printed.stdout.splitlines()]


@every_model
def test_c_agrees(name, from_c):
    for key in case(name).results:
        case(name).check(key, [float(value) for *tag, value in from_c if tag == [str(name), key]])


def test_c_has_the_promised_signature_and_needs_only_math_h(tmp_path):
    jaxnet.export(MODELS["mixed"], tmp_path / "model.c")
    code = (tmp_path / "model.c").read_text("utf-8")
    assert "\nvoid jaxnet_predict(const double *x, double *y)\n" in code
    assert re.findall("#include.*|alloc\\(", code) == ["#include <math.h>"]


@every_model
def test_python_agrees(name, tmp_path):
    rows, path = case(name), tmp_path / "model.py"
    jaxnet.export(rows.model, path)
    module = runpy.run_path(path)
    if rows.model.memory:
        u = rows.cells if rows.codes.size else None
        rows.check("y", module["forecast"](u, rows.measured))
        rows.check("expected", module["forecast"](u, rows.measured, expected=True))
        return
    got, wanted = module["predict"](rows.cells), jaxnet.predict(rows.model, rows.cells)
    assert got.shape == wanted.shape
    if "probabilities" in rows.results:
        assert got.tolist() == wanted.tolist()
        rows.check("probabilities", module["predict"](rows.cells, probabilities=True))
    else:
        rows.check("y", got)


def test_a_member_that_diverged_stays_out_when_it_comes_back(tmp_path):
    model = dataclasses.replace(MODELS["nar"], memory=MODELS["nar"].memory._replace(limit=2.0))
    jaxnet.export(model, tmp_path / "model.py")
    told = np.array([500, 530, 500, 500, 500, 500.0])  # only the first member passes 2, and once
    got = runpy.run_path(tmp_path / "model.py")["forecast"](None, told, expected=True)
    np.testing.assert_allclose(got, jaxnet.free_run(model, None, told).predicted[:, 0])


def test_a_formula_keeps_the_brackets_that_it_needs():
    a, b, c = (formula.Formula("vector", value=name) for name in "abc")
    text = formula.spell((a - (b - c)) / (b * c), formula.INFIX, lambda leaf: leaf.value)
    assert text == "(a - (b - c)) / (b * c)"


def test_python_checks_its_own_example_without_jaxnet(tmp_path):
    for name, model in MODELS.items():
        jaxnet.export(model, tmp_path / f"{name}.py")
        tree = ast.parse((tmp_path / f"{name}.py").read_bytes())
        imports = [n for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)]
        assert list(map(ast.unparse, imports)) == ["import numpy as np"]
    script = (
        "import runpy, sys; sys.modules['jaxnet'] = sys.modules['jax'] = None\n"
        "for name in sys.argv[1:]: runpy.run_path(name + '.py', run_name='__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", script, *MODELS],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout.count("gives what jaxnet gave") == len(MODELS), done.stderr


def test_python_matches_columns_by_name_and_refuses_what_it_does_not_know(tmp_path):
    rows = case("mixed")
    jaxnet.export(rows.model, tmp_path / "model.py", name="strength")
    strength = runpy.run_path(tmp_path / "model.py")["strength"]
    frame = pd.DataFrame(rows.cells, columns=rows.model.encoding.names).infer_objects()
    rows.check("y", strength(frame.drop(columns="run").iloc[:, ::-1]))
    assert strength(frame.iloc[0].to_dict()) == pytest.approx(rows.results["y"][:1])
    with pytest.raises(ValueError, match="'case' must be one of"):
        strength(frame.assign(case="b"))
    with pytest.raises(ValueError, match=r"shape \(rows, 6\)"):
        strength(rows.cells.T)


def test_python_forecasts_past_the_inputs(tmp_path):
    rows = case("elman")
    jaxnet.export(rows.model, tmp_path / "model.py")
    got = runpy.run_path(tmp_path / "model.py")["forecast"](rows.codes, ahead=4)
    np.testing.assert_allclose(got, jaxnet.forecast(rows.model, rows.codes, ahead=4), rtol=1e-12)


@pytest.fixture(scope="module")
def from_octave(tmp_path_factory):
    octave, folder, given, script = program("octave"), tmp_path_factory.mktemp("m"), {}, []
    for name in NAMES:
        model = case(name).model
        jaxnet.export(model, folder / f"run_{name}.m")
        given[f"x_{name}"], arguments = case(name).codes, f"x_{name}"
        if model.memory:  # with no inputs, the run is lengthened by `ahead`
            given[f"told_{name}"] = case(name).measured[:6]
            arguments += f", told_{name}" + ("" if case(name).codes.size else f", {ROWS - 6}")
        results = ", ".join(f"{key}_{name}" for key in case(name).results)
        script.append(f"[{results}] = run_{name}({arguments});")
    scipy.io.savemat(folder / "given.mat", given)
    command = f"load given.mat; {' '.join(script)} save -v6 got.mat"
    subprocess.run([octave, "--norc", "--no-history", "--eval", command], cwd=folder, check=True)
    return scipy.io.loadmat(folder / "got.mat")


@every_model
def test_matlab_agrees(name, from_octave):
    for key, values in case(name).results.items():
        assert from_octave[f"{key}_{name}"].shape == values.shape
        case(name).check(key, from_octave[f"{key}_{name}"])


def onnx_session(model, folder):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    jaxnet.export(model, folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return runtime.InferenceSession(folder / "model.onnx")


@every_model
def test_onnx_agrees(name, tmp_path):
    rows = case(name)
    session = onnx_session(rows.model, tmp_path)
    assert {argument.shape[0] for argument in session.get_inputs()} == {"rows"}
    if rows.model.memory is None:
        results = session.run(list(rows.results), {"x": rows.codes})
    else:
        steps, state = [], np.zeros((2, session.get_inputs()[-1].shape[1]))
        for t in range(ROWS):  # beside a second run, which must not disturb it
            given = {"x": rows.codes[[t, 0]]} if rows.codes.size else {}
            given |= {"measured": rows.measured[[t, 1]], "state": state}
            *step, state = session.run([*rows.results, "next_state"], given)
            steps.append(step)
        results = np.array(steps)[:, :, 0].swapaxes(0, 1)
    for key, values in zip(rows.results, results, strict=True):
        rows.check(key, values)


def test_onnx_lists_its_tables_and_example(tmp_path):
    model = MODELS["many_classes"]
    session = onnx_session(model, tmp_path)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert about["inputs"] == model.encoding.names
    assert about["classes"] == model.decoding.classes.tolist()
    assert about["levels"]["case"] == ["A", "a"]
    x = np.array(about["example"]["x"] * 4)
    x[1:, -1] = [2, -1, 0.5]  # indices that are in no table
    y, chances = session.run(["y", "probabilities"], {"x": x})
    np.testing.assert_allclose(chances[:1], about["example"]["probabilities"], atol=1e-12)
    np.testing.assert_array_equal(y, about["example"]["y"] + 3 * [[np.nan]])


@pytest.mark.parametrize(
    ("file", "name", "message"),
    [
        ("model.txt", None, "must end in one of .c, .py"),
        ("my model.m", None, "named after its file"),
        ("tanh.m", None, "means something else"),
        ("model.c", "f(void); int g", "only letters, digits"),
        ("model.c", "double", "means something else"),
        ("model.py", "lambda", "means something else"),
        ("model.py", "W1", "means something else"),
        ("model.md", "f", "a name is for .c and .py"),
    ],
)
def test_a_bad_name_is_refused_and_nothing_is_lost(file, name, message, tmp_path):
    (tmp_path / file).write_text("precious")
    with pytest.raises(ValueError, match=message):
        jaxnet.export(MODELS["plain"], tmp_path / file, name=name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_what_no_format_holds_is_refused(tmp_path):
    rng, plain = np.random.default_rng(0), MODELS["plain"]
    own = committee(rng, (jaxnet.Network((3, 2, 1), [np.sin, "purelin"]), 1))
    with pytest.raises(ValueError, match="your own transfer function"):
        jaxnet.export(dataclasses.replace(plain, committee=own), tmp_path / "model.c")
    wide = committee(rng, (jaxnet.Network((3, 9000, 1)), 1))
    with pytest.raises(ValueError, match=r"a workbook cannot hold this model.*18,0\d\d columns"):
        jaxnet.export(jaxnet.Model(plain.encoding, wide, quantities("y")), tmp_path / "model.xlsx")


def test_the_command_replaces_a_different_file_only_when_forced(tmp_path, capsys):
    jaxnet.save(MODELS["plain"], tmp_path / "model.npz")
    for suffix in (".c", ".xlsx"):
        command = ["export", str(tmp_path / "model.npz"), str(tmp_path / f"out{suffix}")]
        assert main(command) == main(command) == 0
    (tmp_path / "out.xlsx").write_text("my own work")
    assert main(command) == 1
    assert "--force" in capsys.readouterr().err
    assert (tmp_path / "out.xlsx").read_text() == "my own work"
    assert main([*command, "--force"]) == 0
    assert (tmp_path / "out.xlsx").read_bytes().startswith(b"PK")
