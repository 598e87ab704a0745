"""Reading a build's output, and unpacking archives."""

import io
import tarfile
import time

import pytest

from jetfleet.fleet.build.builder_state import late_clock
from jetfleet.node.build import archive
from jetfleet.node.build.output import StageOutput
from jetfleet.node.model import TaskError


def read(text):
    output = StageOutput()
    for byte in text.encode() + b"\n":
        output.feed(bytes([byte]))
    return output


@pytest.mark.parametrize(
    ("line", "is_memory"),
    [
        ("g++: fatal error: Killed signal terminated program cc1plus", True),
        ("c++: internal compiler error: Killed (program cc1plus)", True),
        ("collect2: fatal error: ld terminated with signal 9 [Killed]", True),
        ("nvcc error   : 'cicc' died due to signal 9 (Kill signal)", True),
        ("clang: error: unable to execute command: Killed", True),
        ("cc1plus: out of memory allocating 65536 bytes after a total of 1 bytes", True),
        ("make[2]: *** [Makefile:12: a.o] Error 137", True),
        ("a.c:1:1: error: 'Killed' undeclared", False),
        ("make[2]: *** [Makefile:12: a.o] Error 1", False),
    ],
)
def test_a_lack_of_memory_is_told_from_an_error(line, is_memory):
    assert read(line).out_of_memory == is_memory


def test_the_first_real_error_is_kept_however_much_follows():
    harmless = "checking for -Werror... yes\n  CC error.lo\nmake: *** [x] Error 1 (ignored)\n"
    noise = "".join(f"  CC other{number}.lo\n" for number in range(50))
    output = read(f"{harmless}a.c:3:1: error: first\n{noise}b.c:1:1: error: second\nmake: end")
    assert output.evidence.startswith("a.c:3:1: error: first\n")
    assert output.evidence.endswith("make: end") and len(output.evidence.splitlines()) == 10
    assert output.progress == "51 files compiled"
    assert read("[12/340] Building a.o\rwarning").progress == "12 of 340"


def tar_of(folder, *members):
    with tarfile.open(folder / "a.tar", "w") as file:
        for name, kind, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode, member.mtime = kind, link, 0o6777, 1000
            file.addfile(member, io.BytesIO())
    return str(folder / "a.tar")


@pytest.mark.parametrize(
    "members",
    [
        [("../outside", tarfile.REGTYPE, "")],
        [("up", tarfile.SYMTYPE, ".."), ("up/outside", tarfile.REGTYPE, "")],
        [("hard", tarfile.LNKTYPE, "../a.tar")],
    ],
)
def test_an_archive_stays_in_its_folder(tmp_path, members):
    with pytest.raises(TaskError, match="would be written outside"):
        archive.unpack(tar_of(tmp_path, *members), str(tmp_path / "in"))
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.tar", "in"]


def test_times_are_kept_and_special_bits_are_not(tmp_path):
    members = [("bin/a", tarfile.REGTYPE, ""), ("bin/b", tarfile.LNKTYPE, "bin/a")]
    sizes = archive.unpack(tar_of(tmp_path, *members), str(tmp_path / "in"))
    status = (tmp_path / "in/bin/b").stat()
    assert (sizes, status.st_mode & 0o7777, status.st_mtime) == (
        {"bin/a": 0, "bin/b": 0},
        0o755,
        1000,
    )


def test_a_board_that_has_lost_its_time_does_not_build():
    assert late_clock(time.time() - 3600) is None
    assert "bootstrap" in late_clock(0).hint
