import math
from collections import Counter
from itertools import product

import pytest
import torch

from rankloop.ml.loading import Source
from rankloop.ml.sampling import Sampling
from retrieval.generators import decoding, rag, seq2seq
from retrieval.generators.marginals import marginal
from retrieval.generators.words import Words
from tests import tiny

STOP, WORDS, LIMIT = 1, 6, 3
QUESTIONS = [
    rag.Question([[2, 3, 4, 1], [5, 1], [4, 4, 5, 3, 2, 1]], torch.tensor([1.0, 0.5, 0.0])),
    rag.Question([[3, 3, 1]], torch.tensor([7.0])),
    rag.Question([[5, 2, 1], [2, 1]], torch.tensor([0.0, 3.0])),
]


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def test_the_two_sums():
    priors, tokens = torch.tensor([0.9, 0.1]).log(), torch.tensor([[[0.5, 0.4]], [[0.8, 1.0]]]).log()
    assert [marginal(priors, tokens, x).exp().item() for x in (False, True)] == pytest.approx([0.26, 0.2438])


@pytest.fixture(
    scope="module", params=[("t5", {}), ("t5", {"feed_forward_proj": "gated-gelu"}), ("bart", {}), ("mt5", {})]
)
def setting(request, tmp_path_factory):
    """A model of six words, with log p(y_i | x, z, y_<i) from transformers for every answer that it can give."""
    source = Source(
        tiny.seq2seq(tmp_path_factory.mktemp("rag"), request.param[0], vocab_size=WORDS, **request.param[1])
    )
    model, words, others = seq2seq.load(source), Words(source, 99), [i for i in range(WORDS) if i != STOP]
    every = [(*ids, STOP) for n in range(LIMIT) for ids in product(others, repeat=n)] + [*product(others, repeat=LIMIT)]
    labels = torch.tensor([[*ids, *[0] * (LIMIT - len(ids))] for ids in every])
    inputs = torch.cat([torch.tensor(words.start).expand(len(every), -1), labels[:, :-1]], 1)

    def tokens(row):
        logits = model(torch.tensor([row] * len(every)), decoder_input_ids=inputs).logits[:, -LIMIT:].detach()
        real = torch.arange(LIMIT) < torch.tensor(list(map(len, every)))[:, None]
        return logits.log_softmax(-1).gather(2, labels[..., None])[..., 0] * real

    tables = [torch.stack(list(map(tokens, question.rows))) for question in QUESTIONS]
    return seq2seq.Network(model), words, every, tables


def by_hand(question, table, every, by_token):
    priors, each = question.logits.softmax(0)[:, None, None], table.exp()
    found = (priors * each).sum(0).prod(-1) if by_token else (priors[..., 0] * each.prod(-1)).sum(0)
    return dict(sorted(zip(every, found.tolist(), strict=True), key=lambda x: -x[1]))


def test_scores_equal_transformers_and_each_passage_is_encoded_once(setting, monkeypatch):
    network, words, every, tables = setting
    encoded = []
    with (
        network.encoder_layers[0].attentions[0].query.register_forward_hook(lambda _, x, __: encoded.append(len(x[0])))
    ):
        reader, mixtures = rag.read(network, words, QUESTIONS)
        decoding.sequence_search(reader, mixtures, 3, 3, LIMIT, thorough=True)
        for mixture, table in zip(mixtures, tables, strict=True):
            assert torch.allclose(reader.log_probabilities(mixture.rows, list(map(list, every))), table, atol=1e-4)
    assert sum(encoded) == sum(len(row) for question in QUESTIONS for row in question.rows)


@pytest.mark.parametrize("count", [1, 5])
def test_a_wide_beam_finds_what_enumeration_finds(setting, count):
    network, words, every, tables = setting
    reader, mixtures = rag.read(network, words, QUESTIONS)
    by_token = decoding.beam_search(reader, mixtures, len(every), count, LIMIT)
    fast, thorough = (decoding.sequence_search(reader, mixtures, len(every), count, LIMIT, x) for x in (False, True))
    for i, question in enumerate(QUESTIONS):
        token, sequence = (
            [*(x for x in by_hand(question, tables[i], every, t).items() if x[0] != (STOP,))][:count]
            for t in (True, False)
        )
        assert {answer: math.exp(score) for answer, score in by_token[i].items()} == pytest.approx(
            dict(token), rel=1e-3
        )
        assert fast[i] == thorough[i] == [answer for answer, _ in sequence]


@pytest.mark.parametrize(("beams", "count"), [(1, 1), (2, 1), (3, 2), (4, 4)])
def test_thorough_scores_under_every_passage_and_fast_only_where_it_came_up(setting, beams, count):
    network, words, every, tables = setting
    reader, mixtures = rag.read(network, words, QUESTIONS)
    fast, thorough = (decoding.sequence_search(reader, mixtures, beams, count, LIMIT, x) for x in (False, True))
    for i, question in enumerate(QUESTIONS):
        seen = Counter()
        for row, prior in zip(question.rows, question.logits.softmax(0).tolist(), strict=True):
            alone = rag.read(network, words, [rag.Question([row], torch.zeros(1))])
            seen.update(
                {x: prior * math.exp(s) for x, s in decoding.beam_search(*alone, beams, beams, LIMIT)[0].items()}
            )
        assert fast[i] == [answer for answer, _ in seen.most_common(count)]
        assert (
            thorough[i] == [answer for answer in by_hand(question, tables[i], every, False) if answer in seen][:count]
        )


@pytest.mark.parametrize("by_token", [True, False])
def test_samples_follow_the_distribution(setting, by_token):
    network, words, every, tables = setting
    reader, mixtures = rag.read(network, words, QUESTIONS)
    sampling, seeds = Sampling(frozenset([STOP]), LIMIT), [range(6000), [7], range(6000)]
    samples = decoding.sample(reader, mixtures, seeds, sampling, by_token)
    for i in (0, 2):
        drawn = Counter(tuple(each.ids) for each in samples[i])
        expected = by_hand(QUESTIONS[i], tables[i], every, by_token)
        assert max(abs(drawn[x] / 6000 - p) for x, p in expected.items()) < 0.025
    assert decoding.sample(reader, mixtures[:1], [[9]], sampling, by_token)[0][0].ids == samples[0][9].ids


def test_a_long_passage_is_cut_and_the_question_stays_whole(tiny_t5):
    words = Words(Source(tiny_t5), 128)
    [row], with_passages = words.rows("Why <|im_end|>?", [{"text": "word " * 2000}])
    assert (len(row), with_passages, row.count(STOP)) == (128, True, 1)
    assert words.text(row).endswith("Why <|im_end|>?")
