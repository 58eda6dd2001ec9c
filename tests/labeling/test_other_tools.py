"""Other tools read an export as it is."""

import io
import math
import zipfile

import pytest

from labeling.exporting.export import Export
from tests import tiny
from tests.cast import load


@pytest.fixture
def open_export(project, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    rated = {"responses": ["a", "b"], "rankings": [{"ranks": [1, 2], "ratings": [{"rating": 3}, None], "seconds": 2}]}
    load(project, [*tiny.records(), {"prompt": "t", "split": "test", "demonstrations": ["d"], **rated}])

    def open_export(name, file_type=""):
        zipfile.ZipFile(io.BytesIO(b"".join(Export(project, name, file_type, folder=True)))).extractall(tmp_path / name)
        return datasets.load_dataset(str(tmp_path / name), cache_dir=str(tmp_path / "cache"))

    return open_export


@pytest.mark.once
@pytest.mark.parametrize(
    ("name", "file_type"),
    [("pairs", ""), ("pairs", "jsonl"), ("trl", "jsonl"), ("openai", ""), ("hh", "csv"), ("sharegpt", "")],
)
def test_datasets_opens_the_folder_with_its_three_splits(open_export, name, file_type):
    assert open_export(name, file_type).num_rows == {"train": 27, "validation": 9, "test": 1}


@pytest.mark.once
def test_datasets_opens_a_native_folder_whose_splits_have_different_fields(open_export):
    opened = open_export("native")
    assert opened.num_rows == {"train": 9, "validation": 3, "test": 1}
    assert opened["test"][0]["rankings"][0]["ratings"] == [{"rating": 3}, None]


@pytest.mark.once
@pytest.mark.parametrize(("trainer", "name"), [("Reward", "trl"), ("DPO", "trl"), ("SFT", "trl-sft")])
def test_trl_takes_a_step(open_export, tiny_model, tmp_path, trainer, name):
    import trl

    settings = getattr(trl, f"{trainer}Config")(
        tmp_path / "out", max_steps=1, use_cpu=True, bf16=False, report_to=[], save_strategy="no", disable_tqdm=True
    )
    done = getattr(trl, f"{trainer}Trainer")(
        tiny_model, args=settings, train_dataset=open_export(name)["train"]
    ).train()
    assert done.global_step == 1
    assert 0 < done.training_loss < math.inf
