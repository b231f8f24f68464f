"""The reproduction of "Will I Graduate?", through the library and the command."""

import numpy as np
import pandas as pd
import pytest

from jaxnet import graduation, study
from jaxnet.cli.main import main


def test_the_rule_passes_31_of_256_patterns():
    x, y = graduation.patterns()
    assert (len(np.unique(x, axis=0)), y.sum()) == (256, 31)


def test_the_published_table_has_the_spreads_that_the_paper_quotes():
    table = pd.DataFrame(graduation.APPENDIX_A)
    assert (round(table.gdx_std.mean(), 3), round(table.lm_std.mean(), 3)) == (0.093, 0.156)


def test_the_command_reproduces_appendix_a(tmp_path, capsys):
    assert main(["graduate", "--out", str(tmp_path)]) == 0
    assert "0.977 (0.094)" in capsys.readouterr().out
    table, runs = (pd.read_csv(tmp_path / name) for name in ("appendix_a.csv", "runs.csv"))
    assert (table.gdx_mean - table.paper_gdx_mean).abs().mean() <= 0.03
    assert (table.lm_mean - table.paper_lm_mean).abs().mean() <= 0.05
    assert 0.09 <= table.gdx_std.mean() <= 0.12 <= table.lm_std.mean()
    assert list(runs.columns) == ["trainer", "seed", "epochs", "mse", "stop"]
    met = (runs.stop == "goal met").groupby(runs.trainer).mean()
    assert met["gdx"] <= 0.05
    assert met["lm"] >= 0.9


def test_one_student_gets_the_mean_and_spread(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers = graduation.PEOPLE[1]
    assert main(["graduate", *map(str, answers), "--seeds", "4"]) == 0
    (mean,), (spread,) = study.mean_and_spread(study.train_as_published("lm", 4), [answers])
    assert f"mean {mean:.3f}  spread {spread:.3f}" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_a_different_earlier_result_is_kept(tmp_path, capsys):
    (tmp_path / "runs.csv").write_text("mine")
    assert main(["graduate", "--seeds", "1", "--out", str(tmp_path)]) == 1
    assert "--force" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("1 1 1 1 1 1 1", "eight answers, not 7"),
        ("1 1 3 1 1 1 1 1", "answer 3 (Do you go to class?)"),
        ("--seeds 0", "no seeds"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause, capsys):
    assert main(["graduate", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_help_shows_the_questions(capsys):
    with pytest.raises(SystemExit):
        main(["graduate", "--help"])
    shown = capsys.readouterr().out
    assert all(question in shown for question in graduation.QUESTIONS.values())
