"""Runs the manual's `sh` examples, each page against a demo table of its own, and follows its links."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import deltafs

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(page):
    return "".join(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    demo, tools = tmp_path / "demo", tmp_path / "bin"
    tools.mkdir()
    (tools / "deltafs").symlink_to(deltafs.binary())
    env = {
        "PATH": f"{tools}:{os.environ['PATH']}",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "XDG_STATE_HOME": str(tmp_path / "state"),
    }
    with deltafs.daemon([deltafs.binary(), "demo", str(demo)], demo / "mnt", env, fresh=True):
        script = ["bash", "-euxc", examples(page)]
        done = subprocess.run(script, cwd=demo, env=os.environ | env, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-2000:]


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^):#]+)[)#]", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
