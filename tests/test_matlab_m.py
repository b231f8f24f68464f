"""genFunction files: every form against Octave, edits by hand, and fuzzing."""

import re
import shutil
import subprocess

import numpy as np
import pytest
import scipy.io

import jaxnet
from jaxnet.cli.main import main
from jaxnet.files.matlab import m_file
from tests.matlab_files import (
    NETS,
    apply,
    assert_same,
    function_file,
    rows_for,
    sim,
    through_jaxnet,
)

FORMS = {
    "matrix": {},
    "cell": {"cell": True},
    "rows": {"rows": True, "underscores": True},
    "cell_rows": {"cell": True, "rows": True},
}
FILES = {
    f"{name}_{form}": (net, options)
    for name, net in NETS.items()
    for form, options in FORMS.items()
    if not (net.depth and "rows" in options)
}
FITNET = function_file(NETS["fitnet"], "f")


def octave_call(name, net, options, given):
    """The statement that runs a file on its rows; its variables are added to `given`."""
    x, y_start = rows_for(net)
    parts = np.split(x.T, np.cumsum([size for size, _ in net.inputs]))[:-1]
    turn, depth, steps = "'" * ("rows" in options), net.depth, len(x) - net.depth
    given |= {f"{name}_x{j}": part for j, part in enumerate(parts)}
    given[f"{name}_a"] = [apply(net.outputs[2], y) for y in (() if y_start is None else y_start)]
    now = [f"{name}_x{j}(:,{depth + 1}:end){turn}" for j in range(len(parts))]
    past = [f"{name}_x{j}(:,1:{depth})" for j in range(len(parts))] if depth else []
    if "cell" not in options:
        results = ",".join(f"y{k}" for k in range(len(net.outputs)))
        arguments = ",".join(now + past + [f"{name}_a'", str(steps)] * bool(depth))
        stacked = f"[{results}]" if turn else f"[{results.replace(',', ';')}]'"
        return f"[{results}] = {name}({arguments}); {name}_y = {stacked};"
    if not depth:
        return f"{name}_y = cell2mat({name}({{{';'.join(now)}}}){turn})'{turn};"
    now, past = ([f"num2cell({part},1)" for part in parts] for parts in (now, past))
    arguments = f"[cell(0,{steps});{';'.join(now)}], [{';'.join(past)}], num2cell({name}_a',1)"
    return f"{name}_y = cell2mat({name}({arguments}))';"


@pytest.fixture(scope="module")
def from_octave(tmp_path_factory):
    octave = shutil.which("octave") or pytest.skip("octave is not installed")
    folder, given, calls = tmp_path_factory.mktemp("functions"), {}, []
    for name, (net, options) in FILES.items():
        (folder / f"{name}.m").write_text(function_file(net, name, **options))
        calls.append(octave_call(name, net, options, given))
    scipy.io.savemat(folder / "given.mat", given)
    (folder / "run_all.m").write_text("\n".join(["load given.mat", *calls, "save -v6 got.mat *_y"]))
    subprocess.run([octave, "--norc", "--no-history", "run_all.m"], cwd=folder, check=True)
    return folder, scipy.io.loadmat(folder / "got.mat")


@pytest.mark.parametrize("name", FILES)
def test_an_import_gives_what_octave_does(name, from_octave):
    folder, results = from_octave
    assert_same(through_jaxnet(FILES[name][0], folder / f"{name}.m"), results[f"{name}_y"])


@pytest.fixture
def written(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "f.m").write_bytes(text.encode(encoding))
        return tmp_path / "f.m"

    return write


def edited(*pairs, text=FITNET):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def test_an_export_never_replaces_its_own_source(written, capsys):
    path = written(FITNET)
    assert main(["export", f"{path}:input", str(path), "--force"]) == 1
    assert "the model itself" in capsys.readouterr().err
    assert path.read_text() == FITNET


HEADER = "function [y1] = f(x1)\n"
LAST = "y1 = temp;"
HARMLESS = {
    "windows": edited("\n", "\r\n", "% =====", "% Größe ====="),
    "old_mac": edited("\n", "\r"),
    "no_comments": re.sub("%.*", "", FITNET),
    "one_line": re.sub(";\n", "; ", FITNET),
    "no_header": edited(HEADER, "", f"{LAST}\nend", LAST),
    "renamed": edited(HEADER, "function out = g (in, ~) %#codegen\nx1 = in;\n", LAST, "out = temp"),
    "more_results": edited("[y1] =", "[y1, a1] ="),
    "continued": re.sub(r"(\d);(-?\d)", r"\1; ... it's long\n  \2", FITNET),
    "rows_on_lines": re.sub(r"(\d) (-?\d)", r"\1, \2", re.sub(r"(\d);(-?\d)", r"\1\n\2", FITNET)),
    "old_weights_in_comments": edited(LAST, f"{LAST}\n%{{\ny1 = 0;\n%}}\n% y1 = 1;"),
    "weights_set_twice": edited(HEADER, f"{HEADER}b1 = [1;2;3;4];\n"),
    "printing": edited(LAST, f"{LAST} fprintf('%g; y1 = [\\n', y1'); system('exit'); z = y1 > 0"),
    "checks": edited(HEADER, f'{HEADER}if nargin ~= 1 error("it\'s = wrong"); end\n'),
    "no_ends": edited("\nend", "", LAST, f"{LAST}\nreturn\ny1 = 0;"),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_edits_that_change_nothing_change_nothing(name, written):
    net, path = NETS["fitnet"], written(HARMLESS[name], "cp1252")
    assert_same(through_jaxnet(net, path), sim(net, *rows_for(net)))


def test_inputs_given_one_by_one_keep_their_names(written):
    model = jaxnet.load(
        written(edited(HEADER, "function y1 = f(speed, n, a)\nx1 = [speed; n; a];\n"))
    )
    x, _ = rows_for(NETS["fitnet"])
    got = jaxnet.predict(model, {"a": x[:, 2], "n": x[:, 1], "speed": x[:, 0]})
    assert_same(got, sim(NETS["fitnet"], x))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (LAST, f"{LAST}\ny1 = round(y1);", r"line 22 .*'y1 = round\(y1\);'"),
        (LAST, f"{LAST} y1 = 2*y1;", "used further after its scaling is undone"),
        (LAST, f"{LAST} y1 = y1 + 1;", "line 21"),
        (LAST, f"{LAST} y1(y1 < 0) = 0;", "line 21"),
        (LAST, f"{LAST} if (y1 < 0) y1 = a2; end", "line 21"),
        (LAST, f"{LAST} [~, y1] = max(y1);", "line 21"),
        (LAST, "y1 = 3;", "not the output of a layer"),
        (HEADER, f"{HEADER}x1 = log(x1);", "line 2 "),
        (HEADER, f"{HEADER}x1 = x1(:,order);", "line 2 "),
        (HEADER, f"{HEADER}if x1 < 0, y1 = 0; return; end", "line 2 "),
        ("Q = ", "load weights.mat\nQ = ", "load weights.mat"),
        ("Q = ", "b1(2) = 0; Q = ", "b1"),
        ("Q = ", "x1_step1 = other; Q = ", "other"),
        ("LW2_1 = ", "W = ", "LW2_1 is used, but never set"),
        ("b1 = [", "b1 = [1;", "a layer of 4 has 5 biases"),
        ("exp(-2*n)", "exp(-n)", "tansig_apply has been edited"),
        ("+ s.ymin;", "+ s.ymin; b(b > 1) = 1;", "mapminmax_apply has been edited"),
        (
            "tansig_apply(repmat(b1,1,Q) + IW1_1*xp1)",
            "compet_apply(negdist_apply(IW1_1,xp1))",
            "self-organising map",
        ),
        ("mapminmax_apply(x1", "lvqoutputs_apply(x1", "uses lvqoutputs"),
        (FITNET, "function y = f(x)\ny = 2*x;\n", "not a file from genFunction"),
        (FITNET[300:], "", "cut short"),
    ],
    ids=range(21),
)
def test_edits_that_change_the_result_are_refused(old, new, message, written):
    with pytest.raises(ValueError, match=message):
        jaxnet.load(written(edited(old, new)))


def test_the_user_can_say_whether_the_last_input_is_feedback(written):
    net = NETS["narx"]
    path = written(function_file(net, "f"))
    assert "read as the measured output" in repr(jaxnet.load(path))
    assert_same(
        through_jaxnet(net._replace(open_loop=False), f"{path}:input"), sim(net, *rows_for(net))
    )

    # With no scaling to go by, a lone delayed input could be any series.
    net = NETS["nar"]._replace(inputs=[(1, [])], outputs={2: []})
    path = written(function_file(net, "f"))
    assert jaxnet.load(path).memory.feedback_lags == ()
    assert_same(through_jaxnet(net, f"{path}:feedback"), sim(net, *rows_for(net)))


@pytest.mark.parametrize(
    "text",
    [
        "(" * 10**5,
        ";" * 10**6,
        "'" + "''" * 10**5,
        "[" + "1 " * 10**5,
        "b1 = " + "(" * 450 + "1" + ")" * 450 + ";",
        "a1 = IW1_1*x1;" + "a1 = a1 + a1;" * 5000,
        "a1 = IW1_1*x1;" + "a1 = IW1_1*a1;" * 5000,
        "".join(f"s.f{n} = 1; t = mapstd_apply(x1,u);" for n in range(5000)) + "a1 = t;",
    ],
    ids=range(8),
)
def test_endless_or_tangled_files_are_refused(text, written):
    with pytest.raises(ValueError, match=r"f\.m: "):
        jaxnet.load(written(f"{HEADER}IW1_1 = 1;\n{text}\ny1 = a1;"))


def test_an_oversized_file_is_refused_unread(written, monkeypatch):
    monkeypatch.setattr(m_file, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="larger than the limit"):
        jaxnet.load(written(FITNET))


def test_a_mangled_file_gives_a_model_or_a_one_line_refusal(written):
    rng, outcomes = np.random.default_rng(0), []
    texts = [function_file(net, "f", **options) for net, options in FILES.values()]
    extras = [
        *"()[]{};,'%=:~-*\n\0é",
        "...",
        "[]",
        "1e999",
        "NaN",
        "-1",
        "0",
        "0.5",
        "end",
        "99999999999",
    ]
    for trial in range(700):
        words = re.findall(r"\w+|\W", texts[trial % len(texts)])
        for place in rng.integers(len(words), size=rng.integers(1, 3)):
            words[place] = ["", extras[rng.integers(len(extras))], words[rng.integers(len(words))]][
                trial % 3
            ]
        try:
            outcomes.append(isinstance(jaxnet.load(written("".join(words))), jaxnet.Model))
        except ValueError as error:
            assert "\n" not in str(error)
            outcomes.append(False)
    assert 0.2 < np.mean(outcomes) < 0.8
