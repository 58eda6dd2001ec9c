import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM

from rankloop.ml.device import Compute
from rankloop.ml.forward import attention, network
from rankloop.ml.forward.network import PACKED_TYPES, is_packed
from rankloop.ml.loading import Source
from rankloop.ml.packing import Group, pack, runs
from rankloop.ml.scoring import rewards, token_log_probabilities
from tests import tiny

GROUPS = [
    Group([5, 6, 7, 8, 9, 10], [[11, 12, 1], [1], [13, 14, 15, 16, 17, 18, 1]]),
    Group([20], [[21, 22, 1]]),
    Group(list(range(30, 170)), [[23, 1], [24, 25, 1]]),
    Group(list(range(40, 200)), [[26, 27, 1]]),
    Group([5, 6, 7, 40, 1, 41], [[42, 43, 1], [42, 44, 1], [42, 43, 1]], earlier=[([5, 6, 7], [40, 1])]),
]
tokens = st.lists(st.integers(0, 99), min_size=1, max_size=6)
sequences = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=8), min_size=1, max_size=6)
groups = st.lists(st.builds(Group, tokens, st.lists(tokens, min_size=1, max_size=4)), min_size=1, max_size=5)


@pytest.mark.parametrize("recompute", [False, True])
def test_loss_and_gradient_equal_plain_transformers_on_each_response_alone(architecture, recompute):
    ours = Compute.choose("fp32").place(architecture.policy())
    if recompute:
        network.recompute(ours)
    stock = AutoModelForCausalLM.from_pretrained(architecture.location).to(ours.device)
    expected = []
    for prompt, response in (turn for group in GROUPS for turn in group.turns):
        logits = stock(torch.tensor([prompt + response], device=ours.device)).logits[0] / 0.7
        expected.append(logits[len(prompt) - 1 : -1].log_softmax(-1)[range(len(response)), response])
    got = token_log_probabilities(ours, GROUPS, temperature=0.7)
    torch.testing.assert_close(got, torch.cat(expected), atol=1e-4, rtol=0)
    weights = torch.linspace(-1, 2, len(got), device=got.device)
    (weights * got).mean().backward()
    (weights * torch.cat(expected)).mean().backward()
    for parameter in ours.parameters():
        parameter.data = parameter.grad
    for a, b in zip(network.release(ours).parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(a.data, b.grad, atol=2e-5, rtol=1e-4)


def test_bf16_stays_close_to_fp32(architecture):
    found = []
    for precision in ("fp32", "bf16"):
        model = Compute.choose(precision).place(architecture.policy())
        token_log_probabilities(model, GROUPS).mean().backward()
        found.append(torch.cat([parameter.grad.flatten().float() for parameter in model.parameters()]))
    assert (found[0] - found[1]).norm() < 0.05 * found[0].norm()


def test_gradient_checkpointing_keeps_far_less(architecture):
    def kept(model):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, lambda x: x):
            token_log_probabilities(model, GROUPS[2:3])
        return sum(sizes)

    whole, lean = architecture.policy(), architecture.policy()
    network.recompute(lean)
    assert kept(lean) < kept(whole) / 2


def test_the_common_architectures_are_packed(architecture):
    assert is_packed(architecture.policy()) == (architecture.config.model_type in PACKED_TYPES)


def test_a_variant_that_the_packed_pass_gets_wrong_runs_its_own(tmp_path):
    assert not is_packed(Source(tiny.model(tmp_path, "gemma", use_bidirectional_attention=True)).policy())


def test_changing_one_response_moves_no_other(policy):
    before = token_log_probabilities(policy, [Group([5, 6], [[7, 8], [9, 10], [11, 12]])])
    after = token_log_probabilities(policy, [Group([5, 6], [[7, 8], [90, 10], [11, 12]])])
    assert torch.isclose(before, after, atol=1e-6, rtol=0).tolist() == [True, True, False, False, True, True]


def test_a_response_scores_the_same_alone_and_beside_a_long_one(tiny_model):
    scorer = Source(tiny_model).scorer()
    alone = rewards(scorer, [Group([5, 6], [[7, 1]])])
    beside = rewards(scorer, [Group([5, 6], [[9] * 300 + [1], [7, 1]])])
    assert beside[1].item() == pytest.approx(alone.item(), abs=1e-4)


@given(sequences)
def test_a_tree_holds_each_sequence_and_each_beginning_once(sequences):
    tree = pack(sequences)
    assert [tree.ids[path].tolist() for path in tree.paths] == sequences
    assert all(tree.positions[path].tolist() == list(range(len(path))) for path in tree.paths)
    assert len(tree.ids) == len({tuple(each[: i + 1]) for each in sequences for i in range(len(each))})


@given(sequences, st.sampled_from([None, 1, 3]), st.integers(1, 3))
def test_both_kernels_let_a_token_see_its_own_sequence_only(monkeypatch, sequences, window, stride):
    monkeypatch.setattr(attention, "CPU_BLOCK", 4)
    torch.manual_seed(0)
    tree = pack(sequences)
    read = torch.arange(0, len(tree.ids), stride)
    inputs = [torch.randn(n, heads, 4, requires_grad=True) for n, heads in ((len(read), 4), *[(len(tree.ids), 2)] * 2)]
    seen = {place: path[: i + 1][-(window or 99) :] for path in tree.paths for i, place in enumerate(path)}
    query, key, value = inputs[0], *(x.repeat_interleave(2, dim=1) for x in inputs[1:])
    expected = torch.stack(
        [
            ((0.3 * (key[seen[place]] * own).sum(-1, keepdim=True)).softmax(0) * value[seen[place]]).sum(0)
            for own, place in zip(query, read.tolist(), strict=True)
        ]
    )
    weights, blocks = torch.randn_like(expected), attention.plan(tree, read, window, query)
    gradients = torch.autograd.grad(expected, inputs, weights)
    for kernel in (attention.ByProducts.apply, attention.fused):
        got = kernel(*inputs, blocks, 0.3)
        torch.testing.assert_close([got, *torch.autograd.grad(got, inputs, weights)], [expected, *gradients])


def test_attention_skips_the_blocks_of_other_responses():
    tree = pack([[0] * 128 + [i] * 128 for i in range(1, 10)])
    blocks = attention.plan(tree, torch.arange(len(tree.ids)), None, torch.empty(0))
    assert [len(block.keys) for block in blocks] == [128] + [256] * 9


@given(groups, st.integers(1, 40))
def test_runs_keep_every_group_in_order_and_within_the_budget(groups, budget):
    cut = [groups[run] for run in runs(groups, budget)]
    assert [group for run in cut for group in run] == groups
    assert all(len(run) == 1 or sum(group.size for group in run) <= budget for run in cut)
