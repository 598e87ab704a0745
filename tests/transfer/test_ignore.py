"""Ignore files and --exclude, with git as the oracle."""

import random
import subprocess

import pytest
from transfer.loopback import Loopback
from transfer.test_sync import make, seen

from jetfleet.engine import sync
from jetfleet.engine.sync import Options
from jetfleet.errors import InputError
from jetfleet.fleet.launch.source import CopyOptions, left_out_text, source_tree
from jetfleet.node.sync.ignore import Ignore, from_rsync

pytestmark = pytest.mark.usefixtures("no_waiting_for_writers")

NAMES = ["a", "b", "ab", "a1", "1", "B", "a b", "a ", "ü", "#a", "!a", "a*", "[a]", "-", "]", "a\\"]
PIECES = [
    *("a", "b", "1", "B", "ü", " ", "\\ ", "#", "\\#", "!", "\\!", "-", "]", "[", "\\", "\\*"),
    *(
        "*",
        "*",
        "**",
        "***",
        "?",
        "?",
        "/",
        "/",
        "/",
        "**/",
        "/**",
        "[ab]",
        "[!a]",
        "[^1]",
        "[a-c]",
    ),
    *("[b-a]", "[]a]", "[a-]", "[\\]]", "[[:digit:]]", "[![:alpha:]]", "[[:upper:][:punct:]]"),
    *("[[:nope:]]", "[[:alpha]", "[a/]", "[A-\\]]", "[[:space:]-1]"),
]


def listed(source, dest="", **options):
    return source_tree(str(source), CopyOptions(**options), dest=dest)


def files_of(tree):
    return {entry.path for entry in tree.entries if entry.kind == "file"}


def random_rule(chance):
    rule = "".join(chance.choices(PIECES, k=chance.choice([1, 1, 2, 2, 3, 4])))
    start, stars, end = rule.partition("**")
    # Older versions of git misread stars that follow a plain start, in a rule with a slash.
    if stars and "/" in rule and start[-1:] not in ("", "/") and not set(start) & set("*?[\\"):
        rule = start + "*" + end.lstrip("*")
    return chance.choice(["", "", "", "!"]) + rule


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 3000), marks=pytest.mark.slow(wheels=False))]
)
def test_random_rules_mean_what_git_check_ignore_says(tmp_path, seeds):
    folders = ["", "a.d/", "a.d/b/", "a.d/b/1/", "a*1/", "ab1/a/"]
    paths = [f + name for f in folders for name in NAMES if f"{f}{name}/" not in folders]
    make(tmp_path, dict.fromkeys(paths, ""))
    git = ["git", "-C", tmp_path, "-c", "core.excludesFile="]
    subprocess.run([*git, "init", "-q"], check=True)
    options = Options(ignore=[".git", ".gitignore"], ignore_files=[".gitignore"])
    for seed in seeds:
        chance = random.Random(seed)
        rules = {f: [random_rule(chance) for _ in range(3)] for f in ("", "a.d/", "a*1/")}
        make(tmp_path, {f"{f}.gitignore": "\n".join(lines) for f, lines in rules.items()})
        answer = subprocess.run(
            [*git, "check-ignore", "-z", "--stdin"],
            input="\0".join(paths).encode(),
            capture_output=True,
            check=False,
        )
        assert answer.returncode in (0, 1), answer.stderr
        expected = set(paths) - set(answer.stdout.decode().split("\0"))
        assert files_of(sync.local_tree(tmp_path, options)) == expected, (seed, rules)


@pytest.mark.parametrize(
    ("pattern", "matched", "spared"),
    [("a**b", ["ab", "d/axb", "ax/y/zb"], ["a/bc"]), ("/x/**.o", ["x/a.o", "x/y/a.o"], ["a.o"])],
)
def test_two_stars_cross_folders_in_rsync_rules(pattern, matched, spared):
    ignore = Ignore(from_rsync(pattern))
    assert [path for path in matched + spared if ignore.matches(path, False)] == matched


def survives_delete(tmp_path, source, **options):
    dest = make(tmp_path / "dest", {"runs/ckpt/last.pt": "", "stray": ""})
    tree = listed(source, dest=str(dest), delete=True, **options)._replace(origin=None)
    sync.push(Loopback().host(), tree, str(dest))
    assert "stray" not in seen(dest)
    return "runs/ckpt/last.pt" in seen(dest)


@pytest.mark.parametrize(
    "pattern",
    [
        "./runs/ckpt",
        "./runs//ckpt/",
        ".\\runs\\ckpt\\",
        " ckpt\t",
        "code/runs",
        "./code/runs",
        "ABS",
        "dest/runs",
    ],
)
def test_an_exclude_works_as_people_type_it(tmp_path, monkeypatch, pattern):
    monkeypatch.chdir(tmp_path)
    source = make(tmp_path / "code", {"a.py": ""})
    assert survives_delete(tmp_path, "code", exclude=[pattern.replace("ABS", f"{source}/runs")])


@pytest.mark.parametrize("name", [".gitignore", ".jetfleetignore"])
@pytest.mark.parametrize(
    "content",
    [
        "ckpt/\r\n".encode("utf-16"),
        "# x\nckpt/\n".encode("utf-16-be"),
        "ckpt/".encode("utf-8-sig"),
        "# für\rckpt/\r".encode("latin-1"),
        b"./runs/ckpt\n",
        b"  ckpt/  # weights\n",
    ],
)
def test_an_ignore_file_protects_however_it_was_saved(tmp_path, name, content):
    assert survives_delete(tmp_path, make(tmp_path / "code", {name: content}))


@pytest.mark.parametrize(
    "content", [b"a\n" + "ckpt\n".encode("utf-16"), b"a\nf\xfcr\n", b"a\n../ckpt", b"a\nckpt[0-9\n"]
)
def test_a_rule_that_cannot_match_is_refused_with_its_line(tmp_path, content):
    with pytest.raises(InputError, match=r"\.jetfleetignore:2: "):
        listed(str(make(tmp_path, {".jetfleetignore": content})))


@pytest.mark.parametrize("checkout", [{}, {".git/HEAD": ""}])
def test_the_projects_rules_hold_for_a_folder_inside_it(tmp_path, checkout):
    rules = {".gitignore": "/src/runs/\n/a.py\n*.tmp", ".jetfleetignore": "wifi.conf"}
    files = dict.fromkeys(["src/a.py", "src/wifi.conf", "src/x.tmp", "src/keep.tmp"], "")
    source = make(tmp_path / "proj", rules | files | checkout | {"src/.gitignore": "!keep.tmp"})
    assert files_of(listed(str(source / "src"))) == {".gitignore", "a.py", "keep.tmp"}
    assert survives_delete(tmp_path, source / "src")


def test_a_package_named_like_its_project_is_not_taken_for_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make(tmp_path / "lab", {".jetfleetignore": "lab/a", "lab/a": "", "lab/b": "", "a": "", "b": ""})
    assert files_of(listed("lab", exclude=["lab/b"])) == {".jetfleetignore", "a", "b"}


def test_rules_above_a_checkout_do_not_count(tmp_path):
    make(tmp_path, {".gitignore": "*.py", "proj/.git/HEAD": "", "proj/src/a.py": ""})
    assert files_of(listed(str(tmp_path / "proj/src"))) == {"a.py"}


@pytest.mark.parametrize("rule", ["data/", "data/*", "/data/**", "*"])
def test_an_ignored_folder_is_sent_when_it_is_the_source(tmp_path, rule):
    rules = {".gitignore": f"*.jpg\n{rule}", ".jetfleetignore": "data/\nwifi.conf"}
    make(tmp_path, rules | {"data/1.jpg": "", "data/wifi.conf": ""})
    assert files_of(listed(str(tmp_path / "data"))) == {"1.jpg"}


def test_what_is_left_out_is_named_with_its_reason(tmp_path):
    environments = {".venv/pyvenv.cfg": "", ".venv/python": "->/bin/sh", "conda/conda-meta/x": ""}
    others = {".gitignore": "data/\n*.pt", "data/x": "", "a.pt": "", "__pycache__/a": ""}
    tree = listed(str(make(tmp_path, environments | others)))
    assert files_of(tree) == {".gitignore"}
    assert left_out_text(tree) == (
        "left out: .venv/, conda/ (virtual environment); data/, a.pt (.gitignore)"
    )
