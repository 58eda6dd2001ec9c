import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM

from rankloop.ml.attention import PACKED_TYPES, is_packed
from rankloop.ml.device import Compute
from rankloop.ml.loading import Source
from rankloop.ml.packing import Group, pack, pad, runs
from rankloop.ml.scoring import rewards, token_log_probabilities

GROUPS = [
    Group([5, 6, 7, 8, 9, 10], [[11, 12, 1], [1], [13, 14, 15, 16, 17, 18, 1]]),
    Group([20], [[21, 22, 1]]),
    Group(list(range(30, 170)), [[23, 1], [24, 25, 1]]),
    Group(list(range(40, 200)), [[26, 27, 1]]),
]
tokens = st.lists(st.integers(0, 99), min_size=1, max_size=6)
groups = st.lists(st.builds(Group, tokens, st.lists(tokens, min_size=1, max_size=4)), min_size=1, max_size=5)


def test_loss_and_gradient_equal_plain_transformers_on_each_response_alone(architecture):
    ours = Compute.choose("fp32").place(architecture.policy())
    stock = AutoModelForCausalLM.from_pretrained(architecture.location).to(ours.device)
    expected = []
    for group in GROUPS:
        for response in group.responses:
            logits = stock(torch.tensor([group.prompt + response], device=ours.device)).logits[0]
            expected.append(logits[len(group.prompt) - 1 : -1].log_softmax(-1)[range(len(response)), response])
    got = token_log_probabilities(ours, GROUPS)
    torch.testing.assert_close(got, torch.cat(expected), atol=1e-4, rtol=0)
    got.mean().backward()
    torch.cat(expected).mean().backward()
    for a, b in zip(ours.parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(a.grad, b.grad, atol=2e-5, rtol=1e-4)


def test_only_architectures_where_it_is_exact_are_packed(architecture):
    config = architecture.config
    expected = config.model_type in PACKED_TYPES and getattr(config, "sliding_window", None) != 4
    assert is_packed(architecture.policy()) == expected


def test_changing_one_response_moves_no_other(policy):
    before = token_log_probabilities(policy, [Group([5, 6], [[7, 8], [9, 10], [11, 12]])])
    after = token_log_probabilities(policy, [Group([5, 6], [[7, 8], [90, 10], [11, 12]])])
    assert (before == after).tolist() == [True, True, False, False, True, True]


def test_a_response_scores_the_same_alone_and_beside_a_long_one(tiny_model):
    scorer = Source(tiny_model).scorer()
    alone = rewards(scorer, [Group([5, 6], [[7, 1]])])
    beside = rewards(scorer, [Group([5, 6], [[9] * 300 + [1], [7, 1]])])
    assert beside[1].item() == pytest.approx(alone.item(), abs=1e-4)


@pytest.mark.parametrize("layout", [pack, pad])
@given(groups)
def test_each_target_is_predicted_from_the_token_before_it(layout, groups):
    batch = layout(groups, torch.device("cpu"))
    ids = batch.inputs["input_ids"].flatten()
    rows = [(group.prompt, response) for group in groups for response in group.responses]
    assert batch.targets.tolist() == [token for _, response in rows for token in response]
    assert ids[batch.before].tolist() == [token for p, response in rows for token in [p[-1], *response[:-1]]]
    assert ids[batch.last].tolist() == [response[-1] for _, response in rows]


@given(groups)
def test_a_packed_row_holds_each_prompt_once_and_no_padding(groups):
    batch = pack(groups, torch.device("cpu"))
    assert batch.inputs["input_ids"].numel() == sum(group.size for group in groups)
    ends = [len(group.prompt) + len(response) - 1 for group in groups for response in group.responses]
    assert batch.inputs["position_ids"][0, batch.last].tolist() == ends


@given(groups, st.integers(1, 40))
def test_runs_keep_every_group_in_order_and_within_the_budget(groups, budget):
    cut = [groups[run] for run in runs(groups, budget)]
    assert [group for run in cut for group in run] == groups
    assert all(len(run) == 1 or sum(group.size for group in run) <= budget for run in cut)
