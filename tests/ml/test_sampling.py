import pytest
import torch
from transformers import AutoModelForCausalLM

from rankloop.ml.device import Compute
from rankloop.ml.forward import cache, kernels
from rankloop.ml.packing import Group
from rankloop.ml.sampling import Sampling, draw, sample
from rankloop.ml.scoring import token_log_probabilities

PROMPTS = [[5, 6, 7], list(range(10, 40)), [8], [9, 1, 9, 9]]


def test_greedy_sampling_equals_plain_transformers(architecture):
    ours = Compute.choose("fp32").place(architecture.policy())
    stock = AutoModelForCausalLM.from_pretrained(architecture.location)
    groups = sample(ours, PROMPTS, [[0, 1]] * 4, Sampling(frozenset([1]), 12, temperature=0))
    for prompt, group in zip(PROMPTS, groups, strict=True):
        ids = torch.tensor([prompt])
        expected = stock.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=12, do_sample=False)
        assert [each.ids for each in group] == [expected[0, len(prompt) :].tolist()] * 2


def test_a_sample_depends_on_its_seed_alone_while_rows_leave_and_join(architecture, monkeypatch):
    model = Compute.choose("fp32").place(architecture.policy())
    sampling = Sampling(frozenset(range(30)), 15)
    seeds = [[3 * i, 3 * i + 1, 3 * i + 2] for i in range(4)]
    alone = [
        [sample(model, [prompt], [[seed]], sampling)[0][0].ids for seed in own]
        for prompt, own in zip(PROMPTS, seeds, strict=True)
    ]
    monkeypatch.setitem(cache.MAX_ROWS, model.device.type, 7)
    assert [[each.ids for each in group] for group in sample(model, PROMPTS, seeds, sampling)] == alone
    assert len({len(ids) for group in alone for ids in group}) > 3


def test_settings_saved_with_a_checkpoint_do_not_narrow_sampling(architecture):
    model = architecture.policy()
    model.generation_config.update(do_sample=True, top_k=1, suppress_tokens=[7])
    model.lm_head = torch.nn.Linear(32, 100, bias=False)
    torch.nn.init.zeros_(model.lm_head.weight)
    [samples] = sample(model, [[5]], [range(32)], Sampling(frozenset(), 50))
    assert {token for each in samples for token in each.ids} == set(range(100))


def test_a_sample_keeps_the_log_probabilities_that_a_full_pass_gives(architecture, monkeypatch):
    monkeypatch.setattr(kernels, "WORDS_AT_ONCE", 50)
    model = Compute.choose("fp32").place(architecture.policy())
    groups = sample(model, PROMPTS, [[0, 1, 2], [3], [4, 5], [6]], Sampling(frozenset(range(20)), 9, 0.7), tokens=4)
    expected = token_log_probabilities(model, [Group(own[0].prompt, [s.ids for s in own]) for own in groups], 0.7)
    assert [x for own in groups for s in own for x in s.log_probs] == pytest.approx(expected.tolist(), abs=1e-4)


def test_a_stop_token_in_the_prompt_does_not_finish_the_response(policy):
    [[each]] = sample(policy, [[5, 1, 6, 1]], [[0]], Sampling(frozenset([1]), 4))
    assert (len(each.ids), each.stopped) == (4, False)


@pytest.mark.parametrize(
    ("temperature", "top_p", "shares"),
    [(1, 1, [0.1, 0, 0.6, 0.3]), (1, 0.8, [0, 0, 2 / 3, 1 / 3]), (0.5, 1, [1 / 46, 0, 36 / 46, 9 / 46])],
)
def test_tokens_are_drawn_in_proportion(temperature, top_p, shares):
    logits = torch.tensor([0.1, 0, 0.6, 0.3]).log().expand(1000, 4)
    tokens, _ = draw(logits, torch.arange(1000) / 1000, temperature, top_p)
    assert (tokens.bincount(minlength=4) / 1000).tolist() == pytest.approx(shares, abs=0.002)


def test_drawing_by_blocks_is_drawing_from_one_running_sum():
    logits = 3 * torch.randn(500, 1000, generator=torch.Generator().manual_seed(0))
    logits[:, 100:300], uniforms = -torch.inf, torch.arange(500) / 500
    tokens, log_probs = draw(logits, uniforms, 1, 1)
    reached = logits.double().softmax(-1).cumsum(-1).gather(1, tokens[:, None])[:, 0] - (1 - uniforms)
    assert log_probs.isfinite().all()
    assert ((reached > -1e-6) & (reached < log_probs.exp() + 1e-6)).all()


def test_prompts_that_take_several_passes_to_read_are_still_answered_together(policy):
    passes = []
    with policy.get_input_embeddings().register_forward_pre_hook(lambda *_: passes.append(1)):
        sample(policy, [[i] for i in range(8)], [[0]] * 8, Sampling(frozenset(), 10), tokens=7)
    assert len(passes) == 2 + 9
