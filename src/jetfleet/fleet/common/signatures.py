"""Known failure signatures: what a line in a program's output means, and how to fix it."""

from __future__ import annotations

from dataclasses import dataclass

NO_GPU_ACCESS = "no_gpu_access"
NO_DISTRIBUTED = "no_distributed"
KILLED = "killed"
RANKS_DIFFER = "ranks_differ"
MPI_DIFFERS = "mpi_differs"
FOR_OTHER_TORCH = "for_other_torch"
NO_CUDA_LIBRARY = "no_cuda_library"

USE_LESS_RAM = (
    "Lower the batch size, the DataLoader's num_workers and prefetch_factor, or the ranks on each "
    "node. Or end other programs, or raise `swap_size`."
)


@dataclass(frozen=True)
class Signature:
    """A pattern of output, with its `cause` and `fix`, which may use its groups as `{0}`.

    Each line of `example` is the error as people search for it, for docs/troubleshooting.md.
    A signature has an `id` if code acts on it. One with a `symptom` may be printed earlier than
    the error that ends the program, and explains that error if it matches the symptom.
    Only one that `reads_source` sees the source lines in a traceback.
    """

    pattern: str
    cause: str
    fix: str
    example: str = ""
    id: str = ""
    symptom: str = ""
    reads_source: bool = False


def _missing(library: str) -> str:
    return rf"\b((?:{library})\.so[\w.]*): cannot open shared object file"


_JETSON_WHEEL = (
    "Leave `torch_wheel` unset with `torch_install: auto`, or name a wheel that was built for "
    "this JetPack."
)
_ASK_FOR_GLOO = (
    "NCCL does not work on Orin or older boards, so ask for gloo, as `dist_backends` does by "
    'default. In torch: `init_process_group("gloo")`. In Accelerate: '
    '`Accelerator(kwargs_handlers=[InitProcessGroupKwargs(backend="gloo")])`. In Trainer: '
    '`TrainingArguments(ddp_backend="gloo")`. In Lightning: '
    '`Trainer(strategy=DDPStrategy(process_group_backend="gloo"))`.'
)
OTHER_EXTENSION = (
    "Name a wheel that was built for this torch in `python_packages`, compile the package again on "
    "a board, or uninstall it."
)
_SAME_ON_ALL = (
    "Give every node the same code with `--push`. Nothing that differs between nodes, such as the "
    "rank or a local data set, may decide"
)
# Every release has these, unless it was built without torch.distributed.
_DISTRIBUTED_NAMES = (
    r"(?:init_process_group|destroy_process_group|is_initialized|get_rank|get_world_size|barrier"
    r"|get_backend|new_group|group|all_reduce|all_gather|broadcast|send|recv|ReduceOp|Backend"
    r"|ProcessGroup|Store|TCPStore|is_(?:gloo|mpi|nccl)_available)"
)
_START = r"(?<![^\s'\"])"
NO_DAEMON = r"((?:/[\w./+-]*/)?\b[op]rted): (?:(?:command )?not found|No such file)"
_NO_CONNECTION = r"(?i)timed out|timeout|connect"
_GLOO_INTERFACE = "Set GLOO_SOCKET_IFNAME on every node (`jetfleet apply --tags hostfile` does)."

# The first match wins, so a cause stands above its symptoms and a special case above its kind.
SIGNATURES = (
    Signature(
        _missing("libcuda"),
        "{0} is missing: the GPU's driver is not installed, or the loader does not know its folder",
        "Run `sudo ldconfig` on the node. If that does not help, reinstall nvidia-l4t-cuda at the "
        "version that nvidia-l4t-core has. For a node without a GPU, set `require_cuda: false`.",
        "libcuda.so.1: cannot open shared object file",
        id=NO_GPU_ACCESS,
    ),
    Signature(
        _missing("libcudss"),
        "{0} is missing: this torch links cuDSS, which JetPack does not ship",
        "Add `cudss` to `torch_libraries` and apply again.",
        "libcudss.so.0: cannot open shared object file",
    ),
    Signature(
        _missing("libcusparseLt"),
        "{0} is missing: this torch links cuSPARSELt, which JetPack does not ship",
        "Add `cusparselt` to `torch_libraries` and apply again.",
        "libcusparseLt.so.0: cannot open shared object file",
    ),
    Signature(
        r"undefined symbol: cusolverDnXsyevBatched",
        "this torch needs cuSOLVER 11.7.1 for torch.linalg, and JetPack 6.1 and 6.2 have 11.6.4",
        "Run `jetfleet apply --tags pytorch`, with `cusolver` in `torch_libraries` if you have set "
        "that or named your own wheel. Under `torch_install: existing`, put the lib folder of "
        "NVIDIA's cuSOLVER 11.7.1.2 archive first on LD_LIBRARY_PATH.",
        "libtorch_cuda_linalg.so: undefined symbol: cusolverDnXsyevBatched_bufferSize",
    ),
    Signature(
        _missing("libcupti"),
        "{0} is missing: JetPack's CUDA runtime does not include the profiler's library",
        "Install cuda-cupti-X-Y for the wheel's CUDA, such as cuda-cupti-12-6 on JetPack 6.2.",
        "libcupti.so.12: cannot open shared object file",
    ),
    Signature(
        _missing(r"libmpi\w*"),
        "{0} is missing: this torch links Open MPI, whichever backend is used",
        "Install libopenmpi-dev and openmpi-bin (`torch_apt_packages`). If they are there, the "
        "wheel was built for another Ubuntu release.",
        "libmpi_cxx.so.40: cannot open shared object file",
    ),
    Signature(
        _missing("libopenblas"),
        "{0} is missing",
        "Install libopenblas-dev (`torch_apt_packages`).",
        "libopenblas.so.0: cannot open shared object file",
    ),
    Signature(
        _missing("libomp"),
        "{0} is missing",
        "Install libomp-dev (`torch_apt_packages`).",
        "libomp.so.5: cannot open shared object file",
    ),
    Signature(
        _missing(r"libcu(?:dart|dnn|blas|blasLt|fft|rand|solver|sparse|file)|libnvToolsExt"),
        "{0} is missing: JetPack's CUDA libraries are not installed, or the wheel was built for "
        "another JetPack",
        "Set `jetpack_components: [cuda, cudnn]` and apply again. If those are installed, choose a "
        "wheel for the node's JetPack.",
        "libcudnn.so.8: cannot open shared object file",
        id=NO_CUDA_LIBRARY,
    ),
    Signature(
        _missing(r"libtorch\w*|libc10\w*"),
        "an extension needs {0}, so it was built for another torch or was imported before torch",
        f"Import torch first. {OTHER_EXTENSION}",
        "libtorch_cuda.so: cannot open shared object file",
        id=FOR_OTHER_TORCH,
    ),
    Signature(
        _missing(r"lib[\w+.-]+?"),
        "the shared library {0} is missing",
        "Add its package to `torch_apt_packages`, or its archive or .deb to `torch_libraries`.",
        "libNAME.so: cannot open shared object file",
    ),
    Signature(
        rf"{_START}(?!(?:/usr)?/lib(?:64)?/)(/\S+): version [`']([^' ]+)' not found "
        r"\(required by ([^)]+)\)",
        "{2} needs {1}, and {0}, which is loaded in place of the system's copy, is too old",
        "Update or remove that copy, or take its folder out of LD_LIBRARY_PATH. For conda's "
        "libstdc++: `conda install -c conda-forge libstdcxx-ng`.",
        "/home/u/miniforge3/lib/libstdc++.so.6: version `GLIBCXX_3.4.30' not found (required by "
        "libtorch_cpu.so)",
    ),
    Signature(
        rf"{_START}(/\S+): version [`']((?:GLIBCXX|CXXABI)_[^' ]+)' not found "
        r"\(required by ([^)]*(?:conda|forge|mamba)\d*/(?![^)]*/torch/lib/)[^)]+)\)",
        "{2} needs {1}, and the system's {0}, which is too old, was loaded in place of conda's",
        "Put the environment's lib folder first on LD_LIBRARY_PATH.",
        "/lib/libstdc++.so.6: version `GLIBCXX_3.4.32' not found (required by "
        "/home/u/miniforge3/lib/libicuuc.so.75)",
    ),
    Signature(
        r"version [`']((?:GLIBC|GLIBCXX|CXXABI)_[\d.]+)' not found \(required by ([^)]+)\)",
        "{1} needs {0}, so it was built for a newer Ubuntu than this node's",
        "Use a build of its package for this JetPack. For torch, leave `torch_wheel` unset with "
        "`torch_install: auto`.",
        "/lib/libc.so.6: version `GLIBC_2.34' not found (required by libtorch_cpu.so)",
    ),
    Signature(
        r"/torch/lib/(?:\S*/)?(lib[\w.]+): undefined symbol: ([\w@.]+)",
        "torch's {0} needs {1}, which the libraries that were loaded with it lack",
        "Look in LD_LIBRARY_PATH for a folder that hides torch's or JetPack's libraries; `ldd` "
        "shows which are taken. If there is none, the wheel was built for another JetPack.",
        ".../torch/lib/libtorch_python.so: undefined symbol: _ZN3c10",
    ),
    Signature(
        rf"{_START}([^\s'\"]+\.so)[\d.]*: undefined symbol: "
        r"(?:_Z[A-Z]*(?:3c10|2at|5torch|6caffe2)|aoti_torch_|torch_)",
        "the extension {0} was built for another torch",
        OTHER_EXTENSION,
        "torchvision/image.so: undefined symbol: _ZN3c10",
        id=FOR_OTHER_TORCH,
    ),
    Signature(
        r"(lib[\w+.-]+): cannot allocate memory in static TLS block",
        "{0} was loaded too late to get its thread-local storage",
        "Import torch before cv2 and scikit-learn, or name that library in LD_PRELOAD.",
        "libgomp.so.1: cannot allocate memory in static TLS block",
    ),
    Signature(
        r"NvRmMemInitNvmap failed(?: with|:)(?: error)? Permission denied"
        r"|[Ee]rror 801: operation not supported",
        "the user may not open the GPU's device files",
        "Put the user in the groups video and render (`jetfleet apply --tags cuda` does), and "
        "log in again.",
        "error 801: operation not supported\nNvRmMemInitNvmap failed with Permission denied",
        id=NO_GPU_ACCESS,
        symptom=r"(?i)cuda|GPU",
    ),
    Signature(
        r"NVIDIA driver on your system is too old|CUDA driver version is insufficient",
        "this torch was built for a newer CUDA than the node's driver, as PyPI's wheels are",
        _JETSON_WHEEL,
        "The NVIDIA driver on your system is too old",
    ),
    Signature(
        r"Torch not compiled with CUDA enabled",
        "this torch was built without CUDA",
        f"{_JETSON_WHEEL} `require_cuda: false` accepts a CPU build.",
        "Torch not compiled with CUDA enabled",
    ),
    Signature(
        r"no kernel image is available for execution",
        "this torch has no code for this GPU's architecture",
        _JETSON_WHEEL,
        "no kernel image is available for execution on the device",
    ),
    Signature(
        r"Found no NVIDIA driver|No CUDA GPUs are available|no CUDA-capable device is detected",
        "CUDA finds no GPU",
        "Check that the user is in the groups video and render and that CUDA_VISIBLE_DEVICES "
        "hides nothing. For a node without a GPU, set `require_cuda: false`.",
        "No CUDA GPUs are available",
        id=NO_GPU_ACCESS,
    ),
    Signature(
        r"compiled using NumPy 1\.x cannot be run in|_ARRAY_API not found",
        "a module that was built for NumPy 1 is running with NumPy 2",
        'Hold NumPy back: set `torch_numpy: "<2"`, or run `pip install "numpy<2"`.',
        "A module that was compiled using NumPy 1.x cannot be run in NumPy 2",
        symptom=r"Numpy is not available|multiarray failed to import|infer dtype of numpy",
    ),
    Signature(
        r"compiled against (?:NumPy C-)?API version|numpy\.dtype size changed",
        "a module was built for another NumPy than the one that is installed",
        "Set `torch_numpy` to the versions that the module supports.",
        "numpy.dtype size changed, may indicate binary incompatibility",
        symptom=r"Numpy is not available|multiarray failed to import",
    ),
    Signature(
        r"module 'numpy' has no attribute 'bool'",
        "a module such as JetPack 5's TensorRT uses np.bool, which NumPy 1.24 removed",
        'Hold NumPy back: set `torch_numpy: "<1.24"`, or run `pip install "numpy<1.24"`.',
        "module 'numpy' has no attribute 'bool'",
    ),
    Signature(
        r"operator torchvision::nms does not exist|Couldn't load custom C\+\+ ops"
        r"|Could not run 'torchvision::\w+' with arguments from the 'CUDA' backend",
        "torchvision was built for another torch",
        OTHER_EXTENSION,
        "operator torchvision::nms does not exist\nCouldn't load custom C++ ops",
        id=FOR_OTHER_TORCH,
    ),
    Signature(
        r"No module named 'torch\._C\._distributed_c10d'|'torch\._C' has no attribute '_c10d_init'"
        rf"|cannot import name '{_DISTRIBUTED_NAMES}' from 'torch\.distributed'"
        rf"|module 'torch\.distributed' has no attribute '{_DISTRIBUTED_NAMES}'",
        "this torch was built without torch.distributed, as most of NVIDIA's wheels are",
        "Leave `torch_wheel` unset with `torch_install: auto`, or name a wheel that was built "
        "with USE_DISTRIBUTED=1.",
        "cannot import name 'init_process_group' from 'torch.distributed'\n"
        "module 'torch.distributed' has no attribute 'ReduceOp'\n"
        "No module named 'torch._C._distributed_c10d'",
        id=NO_DISTRIBUTED,
    ),
    Signature(
        r"Distributed package doesn't have NCCL|ProcessGroupNCCL is only supported with GPUs",
        "the script asked for nccl, and this torch was built without it",
        _ASK_FOR_GLOO,
        "Distributed package doesn't have NCCL built in",
    ),
    Signature(
        r"Distributed package doesn't have (\w+) built in",
        "the script asked for the {0} backend, and this torch was built without it",
        "Use a backend that is in `dist_backends`. Or add this one to that list, and `apply` "
        "chooses a torch that has it.",
        "Distributed package doesn't have MPI built in",
    ),
    Signature(
        r"nvmlDeviceGetP2PStatus.*Not Supported",
        "the script asked for nccl, which needs an NVML call that Jetson's driver lacks",
        _ASK_FOR_GLOO,
        "nvmlDeviceGetP2PStatus(0,0,NVML_P2P_CAPS_INDEX_READ) failed: Not Supported",
        symptom=r"(?i)nccl",
    ),
    Signature(
        r"\bnccl(?:System|Internal)Error\b",
        "the script asked for nccl, which failed",
        _ASK_FOR_GLOO,
        "ncclSystemError: System call (e.g. socket, malloc) or external library call failed",
    ),
    Signature(
        r"MPI used doesn't have CUDA-aware MPI support",
        "the MPI library that torch loaded was built without CUDA, as Ubuntu's is",
        "Put a CUDA-aware Open MPI first on the loader path, or send CPU tensors.",
        "CUDA tensor detected and the MPI used doesn't have CUDA-aware MPI support",
    ),
    Signature(
        r"No backend type associated with device type cuda",
        "torch 2.1 registers the mpi backend for CPU tensors only",
        "Use another release of torch, or gloo.",
        "No backend type associated with device type cuda",
    ),
    Signature(
        r"connect \[127\.0\.1\.1\]|remote=\[127\.0\.1\.1\]",
        "gloo offered its peers 127.0.1.1, which is what the node's hostname resolves to",
        _GLOO_INTERFACE,
        "connect [127.0.1.1]:3210: Connection refused",
        symptom=_NO_CONNECTION,
    ),
    Signature(
        r"PyTorch was buil[dt] without libuv support",
        "this torch was built without libuv, which its store uses by default from 2.4 on",
        "Start the job with `jetfleet run`, which works around that. For ranks that you start by "
        "hand, `jetfleet apply --tags rendezvous` exports USE_LIBUV=0.",
        "use_libuv was requested but PyTorch was build without libuv support",
    ),
    Signature(
        r"EADDRINUSE|Address already in use",
        "the port is taken, perhaps by a rank that is left from an earlier job",
        "End that process (`ss -ltnp` on the node shows it), or choose another port.",
        "EADDRINUSE, message: address already in use",
    ),
    Signature(
        r"Unable to find address for: ([\w.:@+-]+)",
        "GLOO_SOCKET_IFNAME names {0}, which has no address on this node",
        "Interface names differ between boards: `jetfleet apply --tags hostfile` sets each "
        "node's own.",
        "Unable to find address for: eth0",
    ),
    Signature(
        r"ss1\.ss_family == ss2\.ss_family",
        "gloo chose an IPv4 address on one node and an IPv6 address on another",
        _GLOO_INTERFACE,
        "ss1.ss_family == ss2.ss_family. 2 vs 10",
    ),
    Signature(
        r"connectFullMesh failed|Unable to resolve hostname to a \(local\) address",
        "gloo offered an address that its peers cannot reach, or a firewall is in the way",
        f"{_GLOO_INTERFACE} Let the nodes reach each other on all TCP ports.",
        "Gloo connectFullMesh failed\nUnable to resolve hostname to a (local) address",
        symptom=_NO_CONNECTION,
    ),
    Signature(
        r"network addresses of \(([\w.-]+), \d+\) cannot be retrieved \(gai error: -[23] ",
        "this node cannot resolve {0}, and torchrun's c10d rendezvous finds nodes by hostname",
        "Run `jetfleet apply --tags hostfile`, which puts the nodes' hostnames in /etc/hosts.",
        "The IPv6 network addresses of (orin01, 29500) cannot be retrieved (gai error: -2 - Name "
        "or service not known)",
        symptom=_NO_CONNECTION,
    ),
    Signature(
        r"DDP expects same model across all ranks, but Rank (\d+) has (\d+) params, while rank "
        r"(\d+) has inconsistent (\d+)",
        "the ranks built different models: rank {0} has {1} parameters, and rank {2} has {3}",
        f"{_SAME_ON_ALL} the model.",
        "DDP expects same model across all ranks, but Rank 0 has 2 params, while rank 1 has "
        "inconsistent 4 params",
        id=RANKS_DIFFER,
    ),
    Signature(
        r"\[(\d+)\] in this process with (sizes|strides) (\[[\d, ]*\]) appears not to match",
        "the ranks built different models: parameter {0} has the {1} {2} here, but not on rank 0",
        f"{_SAME_ON_ALL} the model.",
        "params[0] in this process with sizes [3, 2] appears not to match sizes of the same param "
        "in process 0",
        id=RANKS_DIFFER,
    ),
    Signature(
        r"op\.preamble\.length <= op\.nbytes|Detected mismatch between collectives on ranks",
        "the ranks called different collectives, or one with tensors of different sizes",
        f"{_SAME_ON_ALL} which collectives run. TORCH_DISTRIBUTED_DEBUG=DETAIL shows each call.",
        "op.preamble.length <= op.nbytes. 200 vs 100\n"
        "Detected mismatch between collectives on ranks",
        id=RANKS_DIFFER,
    ),
    Signature(
        r"(?:ORTE|PRTE|OPAL|PMIX)[ _]ERROR\w*: (?:Data unpack|Pack data mismatch|UNPACK-)",
        "Open MPI cannot read a peer's messages, as happens between different releases",
        "Give all nodes the same one: `jetfleet apply --tags openmpi`.",
        "ORTE_ERROR_LOG: Data unpack would read past end of buffer",
        id=MPI_DIFFERS,
    ),
    Signature(
        r"Host key verification failed",
        "a node does not know another's host key, and mpirun logs in from workers too",
        "Give every node the keys of all the others: `jetfleet apply --tags hostfile`.",
        "Host key verification failed.",
    ),
    Signature(
        r"Permission denied \([a-z,-]+\)(?s:.*)\b[OP]RTE (?:was unable|has lost)",
        "mpirun cannot log in to a peer without a password",
        "Give the nodes each other's keys: `jetfleet apply --tags hostfile`.",
        "Permission denied (publickey). ORTE was unable to reliably start one or more daemons.",
    ),
    Signature(
        NO_DAEMON,
        "mpirun cannot find {0} on a peer: Open MPI is not on the PATH of a non-interactive login",
        "Put its bin folder on PATH at the top of ~/.bashrc (`jetfleet apply --tags openmpi` does "
        "for its own build), or call mpirun by its absolute path.",
        "bash: orted: command not found",
        id=MPI_DIFFERS,
    ),
    Signature(
        r"Open MPI failed to TCP connect to a peer|received unexpected process identifier",
        "Open MPI tried to reach its peers through a local bridge, such as docker0 or l4tbr0",
        "Set OMPI_MCA_btl_tcp_if_include and OMPI_MCA_oob_tcp_if_include to the cluster's subnet "
        "(`jetfleet apply --tags hostfile` does).",
        "WARNING: Open MPI failed to TCP connect to a peer MPI process.",
    ),
    Signature(
        r"could not unlink the shared memory file|SemLock\._rebuild.*\s+(?:[~^]+\s+)?FileNotFound"
        r"|unable to open shared memory object .*No such file",
        "the job's files in /dev/shm were deleted, as systemd's RemoveIPC does at a logout",
        "Keep the user logged in: `sudo loginctl enable-linger $USER` on the node.",
        "could not unlink the shared memory file /torch_1_2_3",
        reads_source=True,
    ),
    Signature(
        r"insufficient shared memory|out of shared memory"
        r"|unable to (?:write to file|allocate shared memory\(shm\) for file) </torch_",
        "/dev/shm, through which DataLoader workers pass their batches, is full",
        "Lower the batch size, num_workers or prefetch_factor, or delete what earlier jobs left in "
        "/dev/shm.",
        "Unexpected bus error encountered in worker. This might be caused by insufficient shared "
        "memory (shm)\nunable to write to file </torch_1_2_3>: No space left on device",
    ),
    Signature(
        r"(?:unable to open shared memory object .*|_multiprocessing\.SemLock\((?:.*\n){1,3}.*)"
        r"(?:Permission denied|Read-only file system)",
        "the user may not write to /dev/shm, which DataLoader workers need",
        "On the node: `sudo mount -o remount,rw /dev/shm && sudo chmod 1777 /dev/shm`.",
        "unable to open shared memory object </torch_1_2_3> in read-write mode: Permission denied",
        reads_source=True,
    ),
    Signature(
        r"received 0 items of ancdata|(?:shared memory|/torch_\d).*Too many open files"
        r"|Too many open files\. Communication with the workers",
        "the process may not open more files, and each tensor from a DataLoader worker takes one",
        "Keep fewer batches alive, raise `ulimit -n`, or call "
        '`torch.multiprocessing.set_sharing_strategy("file_system")`.',
        "received 0 items of ancdata",
    ),
    Signature(
        r"No space left on device|Disk quota exceeded|PytorchStreamWriter failed writing file",
        "a disk is full",
        "Free some space on the node. `df -h` shows which disk it is, and may name /dev/shm.",
        "OSError: [Errno 28] No space left on device",
    ),
    Signature(
        r"Killed signal terminated program|Killed process \d+ \((?:cc1\w*|cicc|ptxas)\)",
        "a compiler was killed for lack of memory",
        "Compile with fewer jobs (`build_jobs`, or MAX_JOBS=2 by hand) and with swap on disk: "
        "`jetfleet apply --tags swap`.",
        "g++: fatal error: Killed signal terminated program cc1plus",
    ),
    Signature(
        r"is not valid yet \(invalid for|not yet valid certificate|certificate is not yet valid",
        "the node's clock is in the past, as on a board without a battery after a power cut",
        "Set it from this machine's: `jetfleet bootstrap`.",
        "Release file is not valid yet (invalid for another 230d)\n"
        "The certificate chain uses not yet valid certificate.",
    ),
    Signature(
        r"pypi\.jetson-ai-lab\.dev",
        "the wheel index pypi.jetson-ai-lab.dev is gone",
        "Use pypi.jetson-ai-lab.io instead.",
        "pypi.jetson-ai-lab.dev: Name or service not known",
    ),
    Signature(
        r"NvMapMemAlloc\w*:? .*error 12\b",
        "the GPU, which shares the node's RAM, ran out of memory",
        "End other programs on the node; the GPU cannot use swap. On L4T 36.4.7 this also happens "
        "with RAM free, which L4T 36.5 corrects.",
        "NvMapMemAllocInternalTagged: 1075072515 error 12",
        symptom=r"(?i)out of memory|alloc|CU(?:BLAS|DNN)_STATUS"
        r"|CUDA (?:driver )?error: (?!device-side assert|an illegal)",
    ),
    Signature(
        r"CUDA (?:error: )?out of memory"
        r"|NVML_SUCCESS == r INTERNAL ASSERT FAILED at \S*CUDACachingAllocator",
        "the GPU, which shares the node's RAM, ran out of memory",
        "End other programs on the node; the GPU cannot use swap.",
        "CUDA out of memory\nNVML_SUCCESS == r INTERNAL ASSERT FAILED at CUDACachingAllocator.cpp",
    ),
    Signature(
        r"DefaultCPUAllocator: (?:can't allocate|not enough) memory|MemoryError\b",
        "the process asked for more RAM than the node has left",
        USE_LESS_RAM,
        "DefaultCPUAllocator: can't allocate memory",
    ),
    Signature(
        r"No module named '(torch)'",
        "this Python has no {0}",
        "Run `jetfleet apply --tags pytorch`, or point `torch_python` at a Python that has it.",
        "No module named 'torch'",
    ),
    Signature(
        r"\bSIGILL\b|Illegal instruction",
        "a library used an instruction that this CPU lacks, as NumPy 1.19.5 does on JetPack 4",
        "On JetPack 4, use NumPy 1.19.4 or export OPENBLAS_CORETYPE=ARMV8. Elsewhere, the wheel "
        "was built for another processor.",
        "Illegal instruction (core dumped)",
    ),
    Signature(
        r"We couldn't connect to '\S+' to load|\bLocalEntryNotFoundError: "
        r"|\bOfflineModeIsEnabled\b|Couldn't reach '\S+' on the Hub",
        "the node's Hugging Face cache lacks what the program asks for, and it cannot use the hub",
        "List the model in `hf_models` under the name that the program uses, and apply. Push a "
        "data set. If the nodes have internet and should download, set `hf_offline: false`.",
        "OSError: We couldn't connect to 'https://huggingface.co' to load the files",
    ),
    Signature(
        r"DataLoader worker \(pid \d+\) is killed by signal: Killed",
        "a DataLoader worker was killed, most likely by the kernel for lack of memory",
        USE_LESS_RAM,
        "DataLoader worker (pid 9) is killed by signal: Killed",
        id=KILLED,
    ),
    Signature(
        r"(?m)\bSIGKILL\b|^Killed$|: +\d+ Killed ",
        "the process was killed, most likely by the kernel for lack of memory",
        USE_LESS_RAM,
        "killed by SIGKILL",
        id=KILLED,
    ),
    Signature(
        r"\b(SIGSEGV|SIGBUS|Segmentation fault|Bus error)\b",
        "native code crashed ({0})",
        "jetfleet cannot tell why. With PYTHONFAULTHANDLER=1, Python shows where.",
        "Segmentation fault (core dumped)",
    ),
)
