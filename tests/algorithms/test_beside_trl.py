"""From one set of texts, our loss and its gradient equal those of TRL, which builds its own tokens and batch."""

from collections import defaultdict

import pytest
import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer
from trl import DPOConfig, DPOTrainer, RewardConfig, RewardTrainer, SFTConfig, SFTTrainer

from rankloop.ml.learning.optimiser import Optimiser
from tests import tiny

# Each ends a turn with the stop token alone; TRL would learn any newline after it, which sampling never reaches.
TEMPLATES = {"chat": tiny.CHATML.replace("<|im_end|>\n", "<|im_end|>"), "none": None}
MODELS = {"gpt2": {}, "llama": {}, "qwen2": {}, "qwen3": {}, "mistral": {"sliding_window": 8}, "gemma": {}}
RECORDS = [record | {"split": "train"} for record in tiny.records(4)]
OPTIONS = {"device": "cpu", "validations": 0}


def reply(text):
    return [{"role": "assistant", "content": text}]


PAIRS = [
    {"prompt": r["prompt"], "chosen": reply(r["responses"][a]["text"]), "rejected": reply(r["responses"][b]["text"])}
    for r in RECORDS
    for a, b in ((1, 2), (1, 0), (2, 0))
]


@pytest.fixture(scope="module", params=[(k, t) for k in MODELS for t in TEMPLATES], ids="-".join)
def start(request, run, tmp_path_factory):
    """After a step of SFT, so that a model with no template has been given the plain one."""
    kind, template = request.param
    folder = tiny.model(tmp_path_factory.mktemp(kind), kind, TEMPLATES[template], **MODELS[kind])
    return run("sft", model=folder, options=OPTIONS | {"max_steps": 1}).path


def ours(objective):
    log = defaultdict(float)
    Optimiser(objective.trainables, objective.options).accumulate(objective.losses(0, log), log)
    return pytest.approx((log["train_loss"], log["train_grad_norm"]), rel=1e-4)


def theirs(trainer, config, rows, folder, *models):
    settings = config(folder, use_cpu=True, bf16=False, gradient_checkpointing=False, report_to="none")
    words = AutoTokenizer.from_pretrained(models[0].name_or_path)
    made = trainer(*models, args=settings, train_dataset=Dataset.from_list(rows), processing_class=words)
    loss = made.compute_loss(made.model.eval(), made.data_collator(list(made.train_dataset)))
    loss.backward()
    return loss.item(), torch.nn.utils.get_total_norm([p.grad for p in made.model.parameters()]).item()


def test_sft(start, build, tmp_path):
    rows = [{"prompt": r["prompt"], "completion": reply(r["demonstrations"][0]["text"])} for r in RECORDS]
    expected = theirs(SFTTrainer, SFTConfig, rows, tmp_path, AutoModelForCausalLM.from_pretrained(start))
    assert expected == ours(build("sft", start, records=RECORDS, options=OPTIONS))


def test_reward_model(start, run, build, tmp_path):
    path = run("rm", model=start, options=OPTIONS | {"max_steps": 1}).path
    expected = theirs(
        RewardTrainer, RewardConfig, PAIRS, tmp_path, AutoModelForSequenceClassification.from_pretrained(path)
    )
    assert expected == ours(build("rm", path, records=RECORDS, options=OPTIONS))


def test_dpo(start, run, build, tmp_path):
    moved = run("dpo", model=start, options=OPTIONS | {"max_steps": 2}).path
    expected = theirs(
        DPOTrainer, DPOConfig, PAIRS, tmp_path, *map(AutoModelForCausalLM.from_pretrained, (moved, start))
    )
    objective = build("dpo", moved, records=RECORDS, options=OPTIONS)
    objective.policy.reference = build("dpo", start, options=OPTIONS).policy.reference
    assert expected == ours(objective)
    assert expected[0] < 0.68  # from log 2, where policy and reference are the same
