"""The manual's examples run, and its links resolve."""

import re
from pathlib import Path

import pytest

from tests.shots import make_shot

ROOT = Path(__file__).parents[1]


def test_python_examples_run(tmp_path, monkeypatch):
    shot = make_shot(tmp_path, 3)
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.DOTALL):
        exec(example, {})
    assert (len(shot.read_file_bytes("clean")), len(shot.read_file_bytes("draft"))) == (2, 3)


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name)
def test_links_resolve(page):
    for name, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
