"""The whole loop on real data through the commands, then a check of its checkpoints in plain transformers.

python benchmarks/whole_loop.py oasst-en-validation.jsonl wikitext-2-valid.txt
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from common import Rankloop

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PPO = ("episodes=256", "max_length=512", "sample_prompts=64", "validations=1")


def check_in_plain_transformers(paths: dict[str, str], records: list[dict[str, Any]]) -> None:
    """Greedy outputs and reward scores from our packed path in fp32, against the stock classes'."""
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

    from rankloop.ml.loading import Source
    from rankloop.ml.sampling import Sampling, sample
    from rankloop.ml.scoring import measure, rewards

    chats = [record["prompt"] for record in records]
    for name in ("sft", "ppo"):
        source, words = Source(paths[name]), AutoTokenizer.from_pretrained(paths[name])
        greedy = Sampling(source.encoder.stops, 32, temperature=0)
        ours = sample(source.policy(), list(map(source.encoder.prompt, chats)), [[0]] * len(chats), greedy)
        stock, same = AutoModelForCausalLM.from_pretrained(paths[name]), 0
        for chat, (own,) in zip(chats, ours, strict=True):
            inputs = words.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
            same += stock.generate(**inputs, max_new_tokens=32)[0, inputs["input_ids"].shape[1] :].tolist() == own.ids
        print(f"{name}: {same} of {len(chats)} greedy outputs are the same")

    source, words = Source(paths["rm"]), AutoTokenizer.from_pretrained(paths["rm"])
    texts = [[response["text"] for response in record["responses"]] for record in records]
    groups: Any = [source.encoder.group(chat, own, 8192) for chat, own in zip(chats, texts, strict=True)]
    scores = measure(rewards, source.scorer(), groups, 1024)
    stock = AutoModelForSequenceClassification.from_pretrained(paths["rm"])
    whole = [[*c, {"role": "assistant", "content": text}] for c, own in zip(chats, texts, strict=True) for text in own]
    with torch.no_grad():
        theirs = stock(**words.apply_chat_template(whole, padding=True, return_tensors="pt")).logits[:, 0]
    print(f"rm: {len(whole)} scores differ by at most {(theirs + stock.config.reward_shift - scores).abs().max():.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("oasst", type=Path)
    parser.add_argument("text", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours, paths = Rankloop(Path(folder, "home")), {}

        def step(*arguments: Any) -> Any:
            result, seconds, megabytes = ours.run(*arguments)
            shown = {key: result[key] for key in result.keys() - {"settings", "rejected", "path", "report"}}
            print(f"{arguments[0]} {arguments[1]}: {seconds:.0f} s, {megabytes:.0f} MB {json.dumps(shown)}", flush=True)
            return result

        step("import", "oasst", given.oasst)
        ppo = ["--reward-model", "rm", "--pretrain-text", given.text, *(f"--set={each}" for each in PPO)]
        for method, model, more in (("sft", MODEL, []), ("rm", "sft", []), ("ppo", "sft", ppo)):
            paths[method] = step("train", method, "oasst", "--model", model, "--name", method, *more)["path"]
        step("generate", "oasst", "--model", "sft", "ppo", "--set=limit=8", "--set=max_new_tokens=128")
        held_out = ours.run("export", "oasst", "--split", "test")[0]
        check_in_plain_transformers(paths, [r for r in held_out if r["rankings"] and len(r["prompt"]) == 1][:6])


if __name__ == "__main__":
    main()
