"""The `cuda` task."""

from __future__ import annotations

from jetfleet.engine.host import Host
from jetfleet.engine.replies import having
from jetfleet.fleet.common.settings import CudaSettings
from jetfleet.fleet.containers.settings import ImageChoice
from jetfleet.fleet.jetson.components import WantedComponents
from jetfleet.fleet.jetson.cuda import (
    how_to_add,
    how_to_install,
    needs_toolkit,
    parse_toolkit,
    require_toolkit,
)
from jetfleet.node.jetson.cuda import join_gpu_groups, put_on_path, read_gpu_groups, read_toolkit
from jetfleet.node.jetson.probe import is_jetson
from jetfleet.node.model import Result, task

_parse_groups = having(missing=list[str], stale=list[str])


@task(aliases={"home": "cuda_home", "required": "require_cuda"})
def cuda(
    host: Host, *, settings: CudaSettings, wanted: WantedComponents, torch: ImageChoice
) -> Result:
    """Check the CUDA toolkit, put it on PATH, and add the login user to the GPU's groups.

    A node without the toolkit passes on JetPack 7, with `torch_image` from JetPack 5 on, or if
    `require_cuda` is false.
    """
    home, required = settings.cuda_home, settings.require_cuda
    toolkit = host.as_login.ask(read_toolkit, parse_toolkit, home=home)
    board, path = toolkit["board"], toolkit["home"]
    installed = bool(toolkit["compiler"] or toolkit["runtime"])
    in_image = bool(torch.image)
    if required:
        require_toolkit(toolkit, in_image=in_image, is_coming=wanted.has_cuda)
    if not installed:
        owner = "the image" if in_image else "JetPack 7's torch"
        reason = f"{owner} brings its own CUDA" if required else "`require_cuda` is false"
        host.note(f"no CUDA toolkit in {path}; going on without, as {reason}")
    elif not toolkit["compiler"]:
        host.warn(
            f"{path} has CUDA's runtime but no nvcc: wheels will run, but nothing can be compiled",
            how_to_install(toolkit),
        )
    is_needed = required and needs_toolkit(board, in_image=in_image)
    if is_needed and is_jetson(board) and not toolkit["cudnn"]:
        host.warn(
            "cuDNN was not found, and the PyTorch wheels for JetPack 4 to 6 need it",
            how_to_add("cudnn"),
        )
    host.as_login.call(put_on_path, home=home, installed=installed)
    if installed or is_jetson(board):
        _give_gpu_access(host)
    return {"installed": installed, "version": board["cuda"] if installed else None, "home": path}


def _give_gpu_access(host: Host) -> None:
    user = host.connect().link.user
    groups = host.as_login.ask(read_gpu_groups, _parse_groups)
    if groups["missing"]:
        host.as_root.call(join_gpu_groups, user=user)
        groups = host.as_login.ask(read_gpu_groups, _parse_groups)
    if not groups["stale"]:
        return
    # A process keeps the groups that it logged in with.
    host.connect().close()
    if stale := host.as_login.ask(read_gpu_groups, _parse_groups)["stale"]:
        host.warn(
            f"{user} is in {' and '.join(stale)}, but a new login does not get that, "
            "so the GPU may refuse it",
            "Restart the node, then compare `id` with `id $USER` there.",
        )
