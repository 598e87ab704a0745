"""Runs at the start of each Python process of a job with `--debug`. It imports nothing of jetfleet.

The chosen rank waits for a debugger. All ranks get a long timeout for their process groups, since
the others wait in a collective while that one stands at a breakpoint.
"""

import datetime
import functools
import importlib
import importlib.util
import inspect
import os
import re
import sys
from typing import Any, Callable

RANK_VARIABLE, PORT_VARIABLE = "JETFLEET_DEBUG_RANK", "JETFLEET_DEBUG_PORT"
LONG_TIMEOUT = datetime.timedelta(days=1)

_PROCESS_GROUPS = "torch.distributed.distributed_c10d"
# These only prepare or start the program that is meant.
_TOOLS = re.compile(rb"(.*/)?(torchrun|accelerate|pip[\d.]*)|(torch\.distributed|accelerate)\..*")


def main() -> None:
    with open("/proc/self/cmdline", "rb") as file:
        program = [word for word in file.read().split(b"\0")[1:] if not word.startswith(b"-")]
    if program and _TOOLS.fullmatch(program[0]):
        return
    finder: Any = _LongTimeoutHook()
    sys.meta_path.insert(0, finder)
    # pdb has no terminal here, and would end the rank.
    vars(sys)["breakpointhook"] = lambda *_, **__: None
    # Removed, so that the processes which this one starts do not wait too.
    port = os.environ.pop(PORT_VARIABLE, None)
    if port and os.environ.get("RANK") == os.environ[RANK_VARIABLE]:
        try:
            _wait_for_debugger(int(port))
        except Exception as error:
            # Python would ignore the error, and run the program without the debugger.
            _say("cannot debug: {}: {}".format(type(error).__name__, error))
            if isinstance(error, ImportError):
                _say("add debugpy to `python_packages` and run `jetfleet apply`, or to the image")
            os._exit(1)


def _wait_for_debugger(port: int) -> None:
    # Before Python 3.8 it is set only after this has run.
    vars(sys).setdefault("argv", [""])
    os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")
    debugpy = importlib.import_module("debugpy")
    # A data loader's workers would each wait for a debugger of their own.
    debugpy.configure(subProcess=False)
    debugpy.listen(("127.0.0.1", port))
    _say("rank {} is waiting for the debugger".format(os.environ["RANK"]))
    debugpy.wait_for_client()


def _say(text: str) -> None:
    print("jetfleet: " + text, file=sys.stderr, flush=True)


class _LongTimeoutHook:
    """An import hook that overrules the `timeout` of torch's process groups."""

    def find_spec(self, name: str, *_: object) -> Any:
        if name != _PROCESS_GROUPS:
            return None
        sys.meta_path[:] = [each for each in sys.meta_path if id(each) != id(self)]
        spec: Any = importlib.util.find_spec(name)
        load = spec.loader.exec_module

        def load_and_patch(module: Any) -> None:
            load(module)
            for function in ("init_process_group", "new_group"):
                setattr(module, function, _with_long_timeout(getattr(module, function)))

        spec.loader.exec_module = load_and_patch
        return spec


def _with_long_timeout(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        call = inspect.signature(function).bind(*arguments, **options)
        call.arguments["timeout"] = LONG_TIMEOUT
        return function(*call.args, **call.kwargs)

    return wrapper
