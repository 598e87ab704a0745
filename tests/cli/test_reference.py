"""What is generated, and what the docs list, is in step with the code."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from jetfleet.cli import COMMANDS, main
from jetfleet.project.playbook import PLAY_KEYWORDS
from jetfleet.project.reference import playbook_schema, reference_page
from jetfleet.project.step import TASK_KEYWORDS
from jetfleet.templating.filters import FILTERS
from jetfleet.templating.lookups import LOOKUPS
from jetfleet.templating.tests import TESTS

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def quoted_in(page):
    return set(re.findall(r"`([^`\n]+)`", (DOCS / page).read_text()))


def test_the_generated_files_are_current():
    assert (DOCS / "tasks.md").read_text() == reference_page(), "run scripts/generate-reference"
    assert (DOCS / "playbook.schema.json").read_text() == playbook_schema()


def test_the_schema_takes_real_playbooks_and_refuses_typing_errors():
    validator = jsonschema.Draft202012Validator(json.loads(playbook_schema()))
    for path in [
        ROOT / "playbooks/site.yaml",
        *ROOT.glob("tests/differential/cases/keywords*.yaml"),
    ]:
        validator.validate(yaml.safe_load(path.read_text()))
    for task in ({"file": {"pth": "/x"}}, {"block": [{"file": {"state": "folder"}}]}):
        assert not validator.is_valid([{"hosts": "all", "tasks": [task]}])


def test_every_keyword_filter_test_and_lookup_is_documented():
    keywords = {word for word in (*PLAY_KEYWORDS, *TASK_KEYWORDS) if not word.startswith("with_")}
    assert {*keywords, *FILTERS, *TESTS, *LOOKUPS} - quoted_in("playbooks.md") == set()


def test_every_variable_of_the_bundled_roles_is_documented():
    defaults = ROOT.glob("roles/*/defaults/main.yaml")
    names = {name for path in defaults for name in yaml.safe_load(path.read_text())}
    assert names - quoted_in("variables.md") == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example_and_is_documented(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert re.search(f"example.*jetfleet {command}", capsys.readouterr().out, re.DOTALL | re.I)
    assert f"jetfleet {command}" in (DOCS / "commands.md").read_text()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ap", "apply"), ("apply --sy", "--syntax-check"), ("facts la", "lab.yaml")],
)
def test_completion_in_bash(typed, offered, capsys, tmp_path):
    (tmp_path / "lab.yaml").touch()
    assert main(["completion", "bash"]) == 0
    words = f"COMP_WORDS=(jetfleet {typed}); COMP_CWORD={len(typed.split())}"
    press_tab = '_shtab_jetfleet 2>/dev/null; echo "${COMPREPLY[@]}"'
    script = f"{capsys.readouterr().out}\n{words}\n{press_tab}"
    shown = subprocess.run(["bash"], input=script, text=True, capture_output=True, cwd=tmp_path)
    assert shown.stdout.split() == [offered]


def test_plain_text_for_a_closed_pipe_or_a_full_disk_gives_no_traceback():
    command = [sys.executable, "-m", "jetfleet", "completion", "bash"]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, open("/dev/full", "w") as full:
        left = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE, text=True)
        lost = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (left.returncode, left.stderr) == (0, "")
    assert lost.returncode == 2 and lost.stderr.startswith("error: the output is lost")
