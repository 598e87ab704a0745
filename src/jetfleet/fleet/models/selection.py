"""Chooses the files of a model that nodes get. Many hold their weights in five or more formats."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

_PICKLED = ("*pytorch_model*.bin", "*pytorch_model*.bin.index*.json")
_OTHER_FORMATS = (
    *("*.h5", "*.h5.index.json", "*.msgpack", "*.msgpack.index.json", "*.ot", "*.tflite"),
    *("*.onnx", "*.onnx_data", "*.onnx.data", "*.gguf", "*.mlmodel", "*.mlpackage/*", "*.nemo"),
    *("coreml/*", "onnx/*", "openvino/*", "*openvino_model*", "coreml_model*"),
    *("original/*", "metal/*", "consolidated*"),
)
_WEIGHTS = ("*.safetensors", "*.bin", "*.pt", "*.pth", "*.ckpt", "*.onnx", "*.gguf")


def choose(names: Collection[str], patterns: Sequence[str]) -> list[str]:
    """Return the files that match `patterns`, or without any, all but what PyTorch never loads."""
    if patterns:
        return sorted(name for name in names if _matches(name, patterns))
    ours = [name for name in names if not _matches(name, _OTHER_FORMATS)]
    if not any(_matches(name, ("*.safetensors", *_PICKLED)) for name in ours):
        return sorted(names)
    safe = {_weights_of(name) for name in ours if name.endswith(".safetensors")}
    return sorted(n for n in ours if not (_matches(n, _PICKLED) and _weights_of(n) in safe))


def has_weights(names: Collection[str]) -> bool:
    return any(_matches(name, _WEIGHTS) for name in names)


def shards_beside(name: str) -> list[str]:
    """Return all the shards that a name such as model-00001-of-00002.safetensors tells of."""
    found = re.fullmatch(r"(.*-)\d{5}(-of-(\d{5})\.\w+)", name)
    return [f"{found[1]}{n:05}{found[2]}" for n in range(1, int(found[3]) + 1)] if found else []


def _weights_of(name: str) -> str:
    """Return the name that the shards and the index of one set of weights share in both formats."""
    return re.sub(r"pytorch_(?=model)|[-_]\d+-of-\d+|\.(safetensors|bin|index|json)\b", "", name)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
