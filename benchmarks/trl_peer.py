"""The peer's side of the training benchmarks: `python trl_peer.py spec.json` prints one JSON value.

It is given token ids, so that both sides work on the same tokens, and imports nothing of Rankloop, so that it runs in
an environment of its own. Time is counted from the first step to the last.
"""

import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer, TrainerCallback

Spec = dict[str, Any]


class Clock(TrainerCallback):
    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.began = time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.seconds = time.perf_counter() - self.began


def _policy(spec: Spec, dtype: torch.dtype = torch.float32) -> Any:
    return AutoModelForCausalLM.from_pretrained(spec["model"], dtype=dtype)


def _scorer(spec: Spec) -> Any:
    return AutoModelForSequenceClassification.from_pretrained(spec["model"], dtype=torch.float32, num_labels=1)


def _words(spec: Spec, side: str = "right") -> Any:
    words = AutoTokenizer.from_pretrained(spec["model"], padding_side=side)
    words.pad_token = words.pad_token or words.eos_token
    return words


def _settings(spec: Spec) -> dict[str, Any]:
    return {
        "output_dir": spec["folder"],
        "use_cpu": not torch.cuda.is_available(),
        "bf16": spec["bf16"],
        "gradient_checkpointing": False,
        "optim": "adamw_torch_fused",
        "num_train_epochs": 1,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
        **spec["settings"],
    }


def _train(trainer: Any) -> dict[str, Any]:
    trainer.add_callback(clock := Clock())
    trainer.train()
    return {"seconds": clock.seconds, "steps": trainer.state.global_step}


def sft(spec: Spec) -> dict[str, Any]:
    from trl import SFTConfig, SFTTrainer

    rows = [{"input_ids": p + r, "labels": [-100] * len(p) + r} for p, r in spec["rows"]]
    settings = SFTConfig(**_settings(spec))
    return _train(SFTTrainer(_policy(spec), settings, None, Dataset.from_list(rows), processing_class=_words(spec)))


def rm(spec: Spec) -> dict[str, Any]:
    from trl import RewardConfig, RewardTrainer

    rows = Dataset.from_list([{"chosen_ids": p + a, "rejected_ids": p + b} for p, a, b in spec["rows"]])
    torch.manual_seed(spec["settings"].get("seed", 0))
    trainer = RewardTrainer(_scorer(spec), RewardConfig(**_settings(spec)), None, rows, processing_class=_words(spec))
    result = _train(trainer)

    @torch.no_grad()
    def score(ids: list[int]) -> float:
        return trainer.model.eval()(torch.tensor([ids], device=trainer.model.device)).logits.item()

    return result | {"margins": [score(p + a) - score(p + b) for p, a, b in spec.get("held_out", [])]}


def dpo(spec: Spec) -> dict[str, Any]:
    from trl import DPOConfig, DPOTrainer

    class Tokenised(DPOTrainer):
        def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
            return dataset

    rows = Dataset.from_list([{"prompt_ids": p, "chosen_ids": a, "rejected_ids": b} for p, a, b in spec["rows"]])
    settings = DPOConfig(**_settings(spec))
    return _train(Tokenised(_policy(spec), _policy(spec), settings, train_dataset=rows, processing_class=_words(spec)))


def ppo(spec: Spec) -> dict[str, Any]:
    from trl.experimental.ppo import PPOConfig, PPOTrainer

    rows = Dataset.from_list([{"input_ids": prompt} for prompt in spec["rows"]])
    settings = PPOConfig(**_settings(spec), stop_token="eos", num_sample_generations=0)
    models = _policy(spec), _policy(spec), _scorer(spec)
    return _train(PPOTrainer(settings, _words(spec, "left"), *models, rows, _scorer(spec), eval_dataset=rows))


def sample(spec: Spec) -> dict[str, Any]:
    """`generate` on prompts sorted by length, or with rows=0, transformers' continuous batching."""
    model = _policy(spec, torch.bfloat16 if spec["bf16"] else torch.float32)
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    words, settings, k = _words(spec, "left"), dict(spec["settings"]), spec["k"]
    prompts, rows, stop = sorted(spec["rows"], key=len), settings.pop("rows"), words.eos_token_id
    model.generation_config.update(do_sample=True, top_k=0, top_p=1.0, pad_token_id=words.pad_token_id, **settings)
    began, outputs = time.perf_counter(), []
    if not rows:
        done = model.generate_batch([prompt for prompt in prompts for _ in range(k)], model.generation_config)
        outputs = [each.generated_tokens for each in done.values()]
    for start in range(0, len(prompts) if rows else 0, max(1, rows // k)):
        inputs = words.pad({"input_ids": prompts[start : start + rows // k]}, return_tensors="pt").to(model.device)
        outputs += model.generate(**inputs, num_return_sequences=k)[:, inputs["input_ids"].shape[1] :].tolist()
    tokens = sum(ids.index(stop) + 1 if stop in ids else len(ids) for ids in outputs)
    return {"seconds": time.perf_counter() - began, "tokens": tokens}


if __name__ == "__main__":
    given = json.loads(Path(sys.argv[1]).read_text())
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        outcome = {work.__name__: work for work in (sft, rm, dpo, ppo, sample)}[given["work"]](
            given | {"folder": folder}
        )
    print(json.dumps(outcome))
