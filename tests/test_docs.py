"""The examples in the README and the docs run, and the reference is complete."""

import dataclasses
import inspect
import re
import runpy
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import shrinkpath
from shrinkpath import estimators, families

matplotlib.use("Agg")
ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
EXAMPLES = {name: "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)) for name, text in PAGES.items()}
PUBLIC = {name: getattr(module, name) for module in (shrinkpath, families, estimators) for name in module.__all__}


@pytest.mark.parametrize("page", [name for name, code in EXAMPLES.items() if code])
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text(EXAMPLES[page])
    runpy.run_path("example.py", run_name="__main__")
    pyplot.close("all")
    printed = [line.split() for line in capsys.readouterr().out.splitlines()]
    shown = "".join(re.findall(r"^```output\n(.*?)^```", PAGES[page], re.M | re.S)).splitlines()
    assert [line for line in shown if line.split() not in [*printed, ["..."]]] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"
    targets = re.findall(r"\]\(([\w./-]+\.(?:md|png|svg))[#)]", PAGES[page])
    assert [target for target in targets if not (folder / target).exists()] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_documented(name):
    thing = PUBLIC[name]
    assert thing.__doc__ and re.search(rf"\b{name}\b", PAGES["reference.md"])
    if name in shrinkpath.__all__ and inspect.isclass(thing) and not issubclass(thing, Exception):
        options = {option.name for option in dataclasses.fields(thing)} if dataclasses.is_dataclass(thing) else set()
        assert [option for option in options if f"`{option}" not in PAGES["reference.md"]] == []
        for member in (member for member in dir(thing) if not member.startswith("_") and member not in options):
            assert inspect.getdoc(getattr(thing, member)), member
            assert re.search(rf"`{member}\b", PAGES["reference.md"]), member
