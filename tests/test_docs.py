"""The manual's examples work.

On each page, blocks fenced as ``sh`` or ``python`` are run in order, in a folder that holds the
output of ``poseprior demo``. Those fenced as ``bash`` or ``py`` need something that a test lacks,
such as the reader's own data, so only their verbs, options and syntax are checked.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from poseprior.cli.main import application

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    for indent, language, text in FENCE.findall(page.read_text(encoding="utf-8")):
        if language in languages:
            yield language, re.sub(f"(?m)^{indent}", "", text)


def pages_with(*languages):
    pages = [page for page in PAGES if any(blocks(page, *languages))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def verbs(command=None, words=()):
    """Yield the words that call each verb, and its options."""
    command = command or application()
    yield words, {name for p in command.params for name in p.opts + p.secondary_opts if "-" in name}
    for name, inner in getattr(command, "commands", {}).items():
        yield from verbs(inner, (*words, name))


@pytest.fixture(scope="module")
def demo(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("demo")
    done = command("demo", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder


@pages_with("sh", "python")
def test_examples_run(page, demo, tmp_path):
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    steps = [
        text if language == "python" else f"_shell(['bash', '-ec', {text!r}], check=True)\n"
        for language, text in blocks(page, "sh", "python")
    ]
    script = "from subprocess import run as _shell\n" + "".join(steps)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pages_with("bash", "py")
def test_other_examples_use_what_exists(page):
    known = dict(verbs())
    for _, text in blocks(page, "py"):
        compile(text, page.name, "exec")
    for _, text in blocks(page, "bash"):
        for line in re.findall(
            r"(?:^|&& |run |bin/)poseprior ([^|&;\n]*)", text.replace("\\\n", " "), re.M
        ):
            words = tuple(shlex.split(line, comments=True))
            verb = max((verb for verb in known if words[: len(verb)] == verb), key=len)
            assert verb or words[0].startswith("-"), line
            used = {word.partition("=")[0] for word in words if re.match("--?[a-z]", word)}
            assert used <= known[verb] | {"--help"}, line


def test_the_reference_names_every_verb_and_only_options_that_exist():
    text, known = (ROOT / "docs/command.md").read_text(encoding="utf-8"), dict(verbs())
    assert all(f"`{' '.join(words)}`" in text for words in known if words and known[words])
    assert set(re.findall(r"`(--[a-z-]+)", text)) <= set().union(*known.values())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#([^)]+)\)", page.read_text("utf-8")):
        headings = re.findall("(?m)^#+ (.*)", (page.parent / (file or page)).read_text("utf-8"))
        assert anchor in [re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings]
