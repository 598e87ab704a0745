"""What one stage's output tells: its progress, its first error, and a lack of memory."""

import collections
import re
from typing import Any, Deque, Dict, List, Optional, Sequence

from jetfleet.node.lib.text import head

# How gcc, clang, nvcc, the linker, make and ninja say that the kernel killed their child.
_OUT_OF_MEMORY = re.compile(
    r"Killed signal terminated|(?:error|command): Killed|terminated with signal 9"
    r"|died due to signal 9|\] (?:Killed|Error 137)|(?:^|\d )Killed(?: |$)|code=137"
    r"|virtual memory exhausted|out of memory allocating|: Cannot allocate memory|^MemoryError"
)
# pip indents the output of a build, so these allow leading spaces.
_ERROR = re.compile(
    r"(?:^|[ :])(?:error|ERROR)(?: #?[\w-]+)?:|^ *\w+Error:|CMake Error|undefined reference to"
    r"|: (?:command )?not found$|No space left on device|\*\*\* (?:No rule|\[.*(?<!\(ignored\))$)"
)
_NINJA = re.compile(r" *\[(\d+)/(\d+)\] ")
_CMAKE = re.compile(r" *\[ *(\d+)%\] ")
_AUTOMAKE = re.compile(r" +(?:CC|CXX|NVCC) |libtool: compile: ")
_CHECK = re.compile(r"checking ")
_LINES_OF_ERROR = 6
_MAX_LINE = 400


class StageOutput:
    """Reads one stage's output. Each of `expected` has a `pattern` that some line must match."""

    def __init__(self, expected: Sequence[Dict[str, Any]] = ()) -> None:
        self.unmet = list(expected)
        self.progress = ""
        self.out_of_memory = False
        self._counts = {"files compiled": 0, "checks": 0}
        self._error: List[str] = []
        self._last: Deque[str] = collections.deque(maxlen=_LINES_OF_ERROR)
        self._clues: Deque[str] = collections.deque(maxlen=200)
        self._rest = b""

    def feed(self, data: bytes) -> None:
        *lines, rest = (self._rest + data).replace(b"\r", b"\n").split(b"\n")
        self._rest = rest[: 64 << 10]
        for line in filter(bytes.strip, lines):
            self._take(line.decode(errors="replace"))

    @property
    def evidence(self) -> str:
        """Return the first error, which a parallel make buries, and then the last lines."""
        last = [line for line in self._last if line not in self._error][-3 if self._error else 0 :]
        return "\n".join([*self._error, *["..."] * bool(self._error and last), *last])

    def clues(self, expectation: Dict[str, Any]) -> str:
        found = [line for line in self._clues if _matches(expectation["clue"], line)]
        return "\n".join(list(dict.fromkeys(found))[-8:]) or self.evidence

    def _take(self, line: str) -> None:
        shown = head(line, _MAX_LINE)
        self._last.append(shown)
        if 0 < len(self._error) < _LINES_OF_ERROR or (not self._error and _ERROR.search(line)):
            self._error.append(shown)
        self.out_of_memory |= bool(_OUT_OF_MEMORY.search(line))
        self.unmet = [each for each in self.unmet if not _matches(each["pattern"], line)]
        if any(_matches(each["clue"], line) for each in self.unmet):
            self._clues.append(shown)
        self.progress = self._progress(line) or self.progress

    def _progress(self, line: str) -> Optional[str]:
        ninja, cmake = _NINJA.match(line), _CMAKE.match(line)
        if ninja:
            return "{} of {}".format(*ninja.groups())
        if cmake:
            return cmake.group(1) + "%"
        for pattern, unit in ((_AUTOMAKE, "files compiled"), (_CHECK, "checks")):
            if pattern.match(line):
                self._counts[unit] += 1
                return "{} {}".format(self._counts[unit], unit)
        return None


def _matches(pattern: str, line: str) -> bool:
    return bool(pattern and re.search(pattern, line))
