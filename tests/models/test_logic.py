"""Which entries and files make up a model. No node and no hub is needed."""

import json

import pytest

from jetfleet.fleet.models import hub
from jetfleet.fleet.models.selection import choose
from jetfleet.fleet.models.settings import Model, ModelList

OTHERS = "tf_model.h5 flax_model.msgpack rust_model.ot 64.tflite onnx/config.json coreml/a/b.bin"


@pytest.mark.parametrize(
    ("taken", "left_out"),
    [
        ("config.json model.safetensors tokenizer.model", f"pytorch_model.bin {OTHERS}"),
        ("config.json pytorch_model.bin", OTHERS),
        (
            "model-1-of-2.safetensors model.safetensors.index.json",
            "pytorch_model-1-of-2.bin pytorch_model.bin.index.json original/consolidated.00.pth",
        ),
        ("2_Dense/pytorch_model.bin model.safetensors", "pytorch_model.bin"),
        ("adapter_model.safetensors pytorch_model.bin", ""),
        ("open_clip_model.safetensors pytorch_model.bin", "open_clip_pytorch_model.bin"),
        (
            "unet/diffusion_pytorch_model.bin unet/diffusion_pytorch_model.fp16.safetensors",
            "unet/diffusion_pytorch_model.fp16.bin",
        ),
        ("model.safetensors", "pytorch_model-00001-of-00002.bin pytorch_model.bin.index.json"),
        ("config.json onnx/model.onnx", ""),
        ("consolidated.safetensors params.json", ""),
    ],
)
def test_weights_are_taken_in_one_format(taken, left_out):
    assert choose([*left_out.split(), *taken.split()], []) == taken.split()


@pytest.mark.parametrize(
    ("names", "patterns", "is_taken"),
    [
        ("model.safetensors.index.json a.safetensors b.safetensors", [], True),
        ("model.safetensors.index.json a.safetensors", [], False),
        ("model.safetensors.index.json a.safetensors", ["*.safetensors"], False),
        ("model.safetensors.index.json model.onnx", ["*.json", "*.onnx"], True),
        ("unet/model.safetensors.index.fp16.json unet/a.safetensors b.safetensors", [], False),
        ("unet/model.safetensors.index.json unet/a.safetensors unet/b.safetensors", [], True),
        ("q4-00001-of-00002.gguf q4-00002-of-00002.gguf", [], True),
        ("q4-00001-of-00002.gguf", [], False),
        ("model.safetensors pytorch_model-00001-of-00002.bin", [], True),
    ],
)
def test_a_cached_copy_needs_all_its_shards(tmp_path, monkeypatch, names, patterns, is_taken):
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    index = json.dumps({"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}})
    for name in names.split():
        path = hub.snapshot_folder(Model("lab/big"), "commit") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(index)
    assert bool(hub.cached_files(Model("lab/big"), "commit", patterns)) == is_taken


def test_patterns_replace_that_choice():
    names = ["a.json", "model.safetensors", "onnx/model.onnx"]
    assert choose(names, ["*.json", "onnx/*"]) == ["a.json", "onnx/model.onnx"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a/b/c",
        "../a",
        "a/b@",
        "a/b@../c",
        "a@x/../y",
        "a--b",
        "https://huggingface.co/a/b",
        "a b",
    ],
)
def test_a_name_that_could_leave_its_folder_is_refused(text):
    with pytest.raises(ValueError, match="not a model's name"):
        Model(text)


def test_a_name_without_a_revision_leads_to_one_entry():
    models = [Model(each) for each in ("a/b@v1", "a/b@refs/pr/2", "c@v1", "c")]
    revisions = [ModelList(models, {}, {}).revisions(each) for each in models]
    assert revisions == [["main", "v1"], ["refs/pr/2"], ["v1"], ["main"]]
