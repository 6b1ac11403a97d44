"""The manual's links lead somewhere, and the code that it names exists."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text(encoding="utf-8") for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", PAGES[page], re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {file}#{anchor}"
        for page, text in PAGES.items()
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text)
        for target in [(page.parent / file).resolve() if file else page]
        if not target.exists() or (anchor and anchor not in anchors_in(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = PAGES[ROOT / "README.md"]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_every_python_file_that_is_named_exists():
    folders = ("spinemetry", "Testing", "benchmarks", "scripts")
    files = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*.py")]
    named = {name for text in PAGES.values() for name in re.findall(r"[`\s]([a-z_][\w/]*\.py)\b", text)}
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
