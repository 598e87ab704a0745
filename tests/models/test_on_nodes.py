"""Models reach nodes through the controller, from a hub on its loopback that they cannot see."""

import pytest
from support.hub import Hub

CACHE = "/home/jetson/.cache/huggingface/hub"
TOKEN = "hf_" + "s3cret" * 6
slow = pytest.mark.slow(wheels=False)


@pytest.fixture(scope="module")
def fleet(make_module_fleet):
    fleet = make_module_fleet(2)
    fleet.hub = Hub(fleet)
    return fleet


def files(weights):
    return {"config.json": "{}", "model.safetensors": weights * 50_000, "tf_model.h5": "other"}


def inventory(fleet, *models, **variables):
    """Always the same file, as in a real project."""
    written = fleet.inventory({"hf_models": list(models), **variables})
    return written.rename(written.with_name("lab.yaml"))


def apply(fleet, path, *options, rc=0, **more):
    result = fleet.jetfleet("apply", path, "--tags", "models", *options, **more)
    assert result.rc == rc and "Traceback" not in result.output, result
    return result.output


def weights(node, name, cache=CACHE):
    folder = f"{cache}/models--{name.replace('/', '--')}"
    line = f"head -c 1 {folder}/snapshots/$(cat {folder}/refs/main)/model.safetensors"
    return node.run(line, check=False).stdout


def test_a_gated_model_is_fetched_once_and_verified_and_its_token_stays(fleet):
    fleet.hub.publish("lab/gated", files("1"), token=TOKEN)
    lab = inventory(fleet, "lab/gated")
    assert TOKEN not in apply(fleet, lab, env={"HF_TOKEN": TOKEN})
    fetched = [line.split("/")[-1] for line in fleet.hub.requests() if "GET /lab" in line]
    assert sorted(fetched) == ["config.json", "model.safetensors"]
    for node in fleet:
        assert weights(node, "lab/gated") == "1"
        assert node.run(f"grep -r {TOKEN} /home /tmp", check=False).rc == 1
    assert fleet.ssh(fleet[0], "echo $HF_HUB_OFFLINE").stdout == "1\n"

    fleet[1].run(f"truncate -s 9 {CACHE}/*/snapshots/*/model.safetensors")
    checks = fleet.jetfleet("verify", lab, "--only", "models", "--json").json["checks"]
    assert {each["status"]: each["hosts"] for each in checks} == {
        "pass": ["orin01"],
        "fail": ["orin02"],
    }


@slow
def test_a_late_node_gets_the_same_commit_until_the_lock_moves(fleet):
    first = fleet.hub.publish("lab/moving", files("1"))
    lab = inventory(fleet, "lab/moving", torch_install="existing")
    assert "install the model" in apply(fleet, lab, "--check")
    assert not any("/resolve/" in line and "moving" in line for line in fleet.hub.requests())
    apply(fleet, lab, "-l", "orin01")
    second = fleet.hub.publish("lab/moving", files("2"))
    fleet.hub.requests()
    apply(fleet, lab)
    assert "0 changed" in apply(fleet, lab) and fleet.hub.requests() == []
    assert weights(fleet[1], "lab/moving") == "1"

    lock = lab.with_name("pylock.lab.toml")
    assert fleet.jetfleet("lock", lab).rc == 0 and first in lock.read_text()
    fleet[1].run(f"rm -r {CACHE}")
    elsewhere = {name: str(fleet.home / name) for name in ("HF_HOME", "JETFLEET_CACHE_DIR")}
    apply(fleet, lab, env=elsewhere)
    assert weights(fleet[1], "lab/moving") == "1"

    assert (result := fleet.jetfleet("lock", lab, "--upgrade", "lab/moving")).rc == 0, result
    assert second in lock.read_text()
    assert fleet.jetfleet("verify", lab, "--only", "models").rc == 2
    apply(fleet, lab)
    assert [weights(node, "lab/moving") for node in fleet] == ["2", "2"]
    assert fleet.jetfleet("verify", lab, "--only", "models").rc == 0

    assert "old files of the model lab/moving" in fleet.jetfleet("clean", lab).output
    folder = f"{CACHE}/models--lab--moving"
    assert fleet[0].run(f"ls {folder}/snapshots; ls {folder}/blobs | wc -l").stdout.split() == [
        second,
        "2",
    ]
    assert "0 changed" in apply(fleet, lab)
    assert "the lock has no commit" in apply(fleet, inventory(fleet, "lab/new"), rc=2)
    lock.unlink()


@slow
@pytest.mark.parametrize(
    ("entry", "variables", "cause"),
    [
        ("lab/typo", {}, "does not offer the model lab/typo"),
        ("lab/closed", {}, "is gated"),
        ("lab/open@v9", {}, "does not have that revision"),
        ("lab/open", {"hf_files": {"lab/open": ["*.gguf"]}}, "matches no file"),
        ("lab/unseen", {"jetfleet_offline": True}, "missing: the model lab/unseen"),
    ],
)
def test_what_cannot_be_fetched_is_explained_and_changes_nothing(fleet, entry, variables, cause):
    fleet.hub.publish("lab/open", files("1"))
    fleet.hub.publish("lab/closed", files("1"), token=TOKEN)
    before = fleet[0].snapshot()
    assert cause in apply(fleet, inventory(fleet, entry, **variables), rc=2)
    assert fleet[0].snapshot() == before


@slow
def test_a_copy_taken_without_the_hub_is_completed_once_the_hub_answers(fleet):
    commit = fleet.hub.publish("lab/part", files("1") | {"tokenizer.json": "{}"})
    snapshot = f"models--lab--part/snapshots/{commit}"
    part = fleet.write(f"part/hub/{snapshot}/model.safetensors", files("1")["model.safetensors"])
    lab, env = inventory(fleet, f"lab/part@{commit}"), {"HF_HOME": str(part.parents[4])}
    apply(fleet, lab, "-e", "jetfleet_offline=true", env=env)
    output = apply(fleet, lab, env=env | {"HF_HUB_OFFLINE": "1"})
    assert "may lack files" in output and "0 changed" in output

    apply(fleet, lab, "-l", "orin01", env=env)
    assert "config.json is missing" in fleet.jetfleet("verify", lab, "--only", "models").output
    apply(fleet, lab, env=env)
    assert all(node.exists(f"{CACHE}/{snapshot}/tokenizer.json") for node in fleet)

    fleet.hub.requests()
    elsewhere = {name: str(fleet.home / "new" / name) for name in ("HF_HOME", "JETFLEET_CACHE_DIR")}
    assert "0 changed" in apply(fleet, lab, env=elsewhere) and fleet.hub.requests() == []


@slow
def test_another_project_keeps_its_commit(fleet):
    fleet.hub.publish("lab/shared", files("1"))
    fleet.hub.publish("lab/shared", files("2"), "v2")
    apply(fleet, inventory(fleet, "lab/shared"))
    other = {"hf_models": ["lab/shared@v2"], "python_venv": "~/other"}
    assert "needs another commit" in apply(fleet, fleet.inventory(other), rc=2)
    apply(fleet, fleet.inventory(other | {"job_env": {"HF_HOME": "/home/jetson/hf"}}))
    assert weights(fleet[0], "lab/shared") == "1"
    assert weights(fleet[0], "lab/shared", "/home/jetson/hf/hub") == "2"

    apply(fleet, inventory(fleet))
    assert fleet.ssh(fleet[0], "echo $HF_HUB_OFFLINE").stdout == "\n"


@slow
def test_inventories_on_one_venv_keep_each_others_models(make_fleet):
    fleet = make_fleet(1)
    node, hub, labs = fleet[0], Hub(fleet), {}
    for name, models in {"a": ["lab/a"], "b": ["lab/b"], "c": []}.items():
        hub.publish(f"lab/{name}", files(name))
        text = fleet.inventory({"hf_models": models}).read_text()
        labs[name] = fleet.write(f"{name}/lab.yaml", text)
        apply(fleet, labs[name])
    assert fleet.ssh(node, "echo $HF_HUB_OFFLINE").stdout == "1\n"
    assert f"kept the model lab/b: {labs['b']}" in fleet.jetfleet("clean", labs["a"]).output
    assert (weights(node, "lab/a"), weights(node, "lab/b")) == ("a", "b")

    assert fleet.jetfleet("clean", labs["a"], "--force").rc == 0
    assert (weights(node, "lab/a"), weights(node, "lab/b")) == ("a", "")
    assert fleet.jetfleet("clean", labs["a"], "--all", "--force").rc == 0
    assert not node.exists("/home/jetson/.config/jetfleet") and not weights(node, "lab/a")
