"""Importing by name, against a stand-in for the Hub that answers the three requests that its client makes."""

import hashlib
import json
from urllib.parse import urlsplit

import pytest

from tests import tiny
from tests.servers import local_server

SHA = "a" * 40
FILES = {
    "README.md": "# A card",
    "dataset_infos.json": "{}",
    "en/train-00000.jsonl": '{"prompt": "one"}',
    "en/dev.csv": "prompt\ntwo",
    "fr/train.jsonl": '{"prompt": "un"}',
}
CONFIGS = [
    {
        "config_name": "english",
        "data_files": [{"split": "train", "path": "en/train-*"}, {"split": "test_prefs", "path": ["en/dev.csv"]}],
    },
    {"config_name": "french", "data_dir": "fr"},
]
HUGE = {"hidden_size": 2**15, "num_hidden_layers": 200, "num_attention_heads": 256, "vocab_size": 10**5}


def answer(request, _body):
    path = urlsplit(request.path).path
    if path in ("/api/datasets/team/bare", "/api/datasets/team/parts"):
        info = {"id": path[14:], "sha": SHA, "siblings": [{"rfilename": name, "size": 9} for name in FILES]}
        return 200, {}, json.dumps(info | {"cardData": {"configs": CONFIGS} if "parts" in path else None}).encode()
    if content := FILES.get(path.partition(f"/resolve/{SHA}/")[2], "").encode():
        return 200, {"ETag": f'"{hashlib.sha1(content).hexdigest()}"', "X-Repo-Commit": SHA}, content
    return 404, {"X-Error-Code": "RepoNotFound"}, b""


@pytest.mark.once
def test_a_data_set_is_imported_by_name_with_its_splits(install, tmp_path):
    def imported(project, name):
        install.json("import", project, name)
        return {row["prompt"][0]["content"]: row["split"] for row in install.json("export", project)}

    with local_server(answer) as address:
        install.env |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub"), "HF_TOKEN": "", "HF_HUB_OFFLINE": "0"}
        assert imported("a", "hf:team/bare") == {"one": "train", "two": "validation", "un": "train"}
        assert imported("b", "hf:team/parts/english") == {"one": "train", "two": "test"}
        assert imported("c", "hf:team/parts/french").keys() == imported("d", "hf:team/bare/fr").keys() == {"un"}
        assert "/english, /french" in install.call("import", "e", "hf:team/parts").stderr
        assert "Could not get the data set team/absent: 404" in install.call("import", "e", "hf:team/absent").stderr


@pytest.mark.once
def test_a_model_on_the_hub_is_sized_up_from_its_config(install, tmp_path):
    configs = {"team/huge": HUGE, "team/bert": {"model_type": "bert"}, "team/odd": {"model_type": "odd"}}

    def models(request, _body):
        if config := configs.get(urlsplit(request.path).path[1:].partition("/resolve/")[0]):
            content = json.dumps(config).encode()
            return 200, {"ETag": f'"{hashlib.sha1(content).hexdigest()}"', "X-Repo-Commit": SHA}, content
        return 404, {"X-Error-Code": "RepoNotFound"}, b""

    def asked(model):
        done = install.call("train", "sft", "p", "--name", "n", "--dry-run", "--model", model)
        return done.stdout + done.stderr

    install.json("import", "p", tiny.write_lines(tmp_path / "data.jsonl", tiny.records()))
    with local_server(models) as address:
        install.env |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub"), "HF_TOKEN": "", "HF_HUB_OFFLINE": "0"}
        install.env["REDIS_URL"] = ""
        assert "set lora_rank to 16, or choose a smaller model" in asked("team/huge")
        assert "not a decoder" in asked("team/bert")
        assert "the Hub has no such model" in asked("team/absent")
        assert asked("team/odd") == "9 demonstrations to train on, 3 to validate.\n"
