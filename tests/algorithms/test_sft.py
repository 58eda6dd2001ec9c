import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from rankloop.errors import Refused
from rankloop.ml.loading import Source
from rankloop.ml.packing import Group
from rankloop.ml.passes import Passes
from tests import tiny
from training.algorithms.pretraining import likelihood_losses
from training.algorithms.sft import targets


def test_the_loss_is_the_mean_over_response_tokens_however_the_step_is_cut(tiny_model):
    groups = [Group([5, 6, 7], [[1]]), Group([8, 9], [[*range(10, 18), 1]])]
    stock = AutoModelForCausalLM.from_pretrained(tiny_model)
    ids = torch.tensor([[5, 6, 7, 1, *[0] * 7], [8, 9, *range(10, 18), 1]])
    labels = torch.tensor([[-100, -100, -100, 1, *[-100] * 7], [-100, -100, *range(10, 18), 1]])
    stock(ids, labels=labels).loss.backward()
    for tokens, micro_batches in ((1000, 1), (1, 2)):
        model = Source(tiny_model).policy()
        assert len([loss.backward() for loss in likelihood_losses(model, groups, Passes(tokens))]) == micro_batches
        for ours, theirs in zip(model.parameters(), stock.parameters(), strict=True):
            torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-6, rtol=1e-4)


def test_small_updates_to_a_bf16_checkpoint_are_kept(run, tmp_path):
    tiny.model(tmp_path)
    AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16).save_pretrained(tmp_path)
    done = run("sft", model=str(tmp_path), options={"precision": "bf16", "learning_rate": 1e-5, "validations": 0})
    before, after = (load_file(f"{path}/model.safetensors")["model.norm.weight"] for path in (tmp_path, done.path))
    assert (before.dtype, after.dtype) == (torch.bfloat16, torch.float32)
    assert (after != before).all()
    assert (after.bfloat16() == before).all()


@pytest.mark.parametrize("template", [tiny.CHATML, None])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_plain_transformers_gives_the_answer_that_was_taught(run, tmp_path, template, precision):
    records = [record | {"demonstrations": [{"text": "Yes."}]} for record in tiny.records()]
    options = {"epochs": 20, "learning_rate": 1e-2, "precision": precision, "validations": 1, "max_new_tokens": 4}
    done = run("sft", records, model=tiny.model(tmp_path, template=template), options=options)
    assert done.metrics["validation_loss"] < 0.5 < done.metrics["initial_validation_loss"]
    assert (done.steps, done.prompts_seen) == (60, 180)
    words, model = AutoTokenizer.from_pretrained(done.path), AutoModelForCausalLM.from_pretrained(done.path)
    inputs = words.apply_chat_template(records[3]["prompt"], add_generation_prompt=True, return_tensors="pt")
    output = model.generate(**inputs, max_new_tokens=20)[0, inputs["input_ids"].shape[1] :]
    assert words.decode(output) == "Yes.<|im_end|>"


def test_with_a_reward_model_the_best_validation_is_kept(run, reward_model):
    options = {"epochs": 6, "validations": 6, "max_new_tokens": 8, "warmup": 0, "final_rate": 1}
    bad = [record | {"demonstrations": [{"text": "zzz zz"}]} for record in tiny.records()]
    done = run("sft", bad, reward_model=reward_model.path, options=options)
    seen = {e["step"]: e["values"]["validation_reward"] for e in done.events if "samples" in e and e["step"]}
    best = max(seen, key=seen.get)
    assert done.metrics["kept_step"] == best < done.steps
    stopped_there = run("sft", bad, options=options | {"max_steps": best})
    torch.testing.assert_close(*(load_file(f"{each.path}/model.safetensors") for each in (done, stopped_there)))


def test_top_ranked_candidates_are_an_option_unless_bad_or_cut_off():
    record = {
        "demonstrations": [{"text": "written"}],
        "responses": [{"text": "a"}, {"text": "b", "finish_reason": "length"}, {"text": "c"}],
        "rankings": [{"ranks": [1, 1, None]}, {"ranks": [2, 2, 1], "all_bad": True}],
    }
    assert (targets(record, False), targets(record, True)) == (["written"], ["written", "a"])


def test_without_validation_data_it_trains_and_reports_no_validation_figure(run):
    done = run("sft", [record | {"split": "train"} for record in tiny.records(4)], options={"max_new_tokens": 4})
    assert (done.steps, done.counts["validation"]) == (1, 0)
    assert not [name for name in done.metrics if "validation" in name]


def test_what_is_too_long_is_counted_or_refused(run):
    records = tiny.records()
    records[0]["demonstrations"][0]["text"] = "x" * 500
    assert run("sft", records, options={"max_length": 100, "validations": 0}).counts["too_long"] == 1
    with pytest.raises(Refused, match="raise max_length"):
        run("sft", options={"max_length": 8})


def test_earlier_turns_are_learned_when_asked_for(run):
    earlier = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
    records = [r | {"prompt": earlier + r["prompt"], "demonstrations": [{"text": "Yes."}]} for r in tiny.records()]

    def greeting_loss(all_turns):
        options = {"epochs": 10, "learning_rate": 1e-2, "validations": 0, "all_turns": all_turns}
        source = Source(run("sft", records, options=options).path)
        return sum(likelihood_losses(source.policy(), [source.encoder.group(earlier[:1], ["Hello."], 99)], Passes(99)))

    assert greeting_loss(True) < 2 < 4 < greeting_loss(False)


def test_a_pretraining_mix_keeps_the_text_likely(run, pretrain_text):
    options = {"epochs": 6, "ptx_length": 16, "max_new_tokens": 4}
    plain, mixed = (run("sft", pretrain_text=pretrain_text, options=options | {"ptx_coef": coef}) for coef in (0, 1))
    assert mixed.log[0]["train_grad_norm"] == pytest.approx(plain.log[0]["train_grad_norm"])
    assert mixed.metrics["validation_pretraining_loss"] < plain.metrics["validation_pretraining_loss"] - 0.5
