"""Every example in the manual runs, every link leads somewhere, and every public name is listed."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import jaxnet

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    prose = re.sub(r"```.*?```", "", PAGES[page], flags=re.S)
    links = re.findall(r"\]\(([^)#:]+)[)#]", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", PAGES[page], re.S):
        exec(compile(block, page.name, "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("name", jaxnet.__all__)
def test_each_public_name_is_documented(name):
    assert getattr(jaxnet, name).__doc__
    assert re.search(rf"`{name}\b", PAGES[ROOT / "docs/api.md"])
