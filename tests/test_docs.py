"""The examples in the README and the docs run and print what the pages say, and the reference is complete."""

import dataclasses
import inspect
import itertools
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
PUBLIC = {name: getattr(module, name) for module in (shrinkpath, families, estimators) for name in module.__all__}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
# The pages that discuss their results, each with the numbers in its text that are not results.
GUIDES = {
    "tutorial.md": set(),
    "guide-clinical.md": {"2013"},
    "guide-tariff.md": {"1980"},
    # The plug-in penalty's constants and the simulations' sizes, which test_treatment.py covers.
    "treatment.md": {"0", "1", "1.1", "0.1", "15", "400", "500", "95"},
}


def blocks(page, language):
    return "\n".join(body for kind, body in BLOCK.findall(PAGES[page]) if kind == language)


def prose(page):
    return BLOCK.sub("", PAGES[page])


def numbers(text):
    return set(re.findall(r"\d+(?:[.,]\d+)*", text))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text(blocks(page, "python"))
    runpy.run_path("example.py", run_name="__main__")
    pyplot.close("all")
    printed = capsys.readouterr().out
    # Each search resumes where the last one ended, so the lines must come in order.
    remaining = (line.split() for line in printed.splitlines())
    for line in blocks(page, "output").splitlines():
        if line.strip() not in ("", "..."):
            assert line.split() in remaining, f"{line!r} is missing from:\n{printed}"
    for picture in tmp_path.glob("*.png"):
        assert f"images/{picture.name})" in PAGES[page]


@pytest.mark.parametrize("page", GUIDES)
def test_a_guide_shows_what_it_prints_and_quotes_only_what_it_shows(page):
    for (kind, body), (next_kind, _) in itertools.pairwise([*BLOCK.findall(PAGES[page]), ("", "")]):
        if kind == "python" and "print(" in body:
            assert next_kind == "output", body
    shown = numbers(blocks(page, "output")) | numbers(blocks(page, "python"))
    assert numbers(prose(page)) - shown - GUIDES[page] == set()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"
    for target, anchor in re.findall(r"\]\(([\w./-]+\.(?:md|png|svg))?(?:#([^)]+))?\)", prose(page)):
        assert (folder / target).exists(), target
        if anchor:
            assert anchor in anchors(Path(target or page).name), f"{target}#{anchor}"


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
