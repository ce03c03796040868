"""The manual's links, and the commands and options that it names."""

import re

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_install_page_names_the_packages_that_the_scripts_install():
    needed = re.search(r"\[build\]\n(.*?)\n\n", (ROOT / "scripts/packages.txt").read_text(), re.S)
    assert set(needed[1].split()) - set((ROOT / "docs/install.md").read_text().split()) == set()


def test_options_in_the_manual_exist(sonde):
    unknown = []
    for command in sonde.json("help")["commands"]:
        known = {
            name for option in command["options"] for name in (option["name"], option["alias"])
        }
        known = {name.replace("_", "-") for name in known if name} | {"help"}
        for page in PAGES:
            for line in re.findall(rf"\bsonde {command['name']} ([^`|#&;\n]*)", page.read_text()):
                own_words = f" {line}".split(" -- ")[0].replace("_", "-")
                names = set(re.findall(r" --?([a-z][\w-]*)", own_words))
                unknown += [f"{page.name}: {command['name']} --{name}" for name in names - known]
    assert unknown == []
