import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForSeq2SeqLM

from rankloop.errors import Interrupted, Refused
from rankloop.evidence import grounded
from rankloop.ml.process import Channel
from retrieval.engine.encoders import Tower
from tests import tiny
from training.algorithms.dpr import contrastive_loss

ANIMALS = ["fox", "owl", "cat", "bee", "elk", "yak", "emu", "ram"]
RECORDS = [
    {
        "prompt": [{"role": "user", "content": f"{opening} {animal}?"}],
        "split": "validation" if opening == "Now" else "train",
        "responses": [],
        "rankings": [],
        "demonstrations": [{"text": f"n{i}"}],
    }
    for i, animal in enumerate(ANIMALS)
    for opening in ("Number of", "Count", "Now")
]


@pytest.fixture(scope="module")
def index(indexed, tiny_encoder):
    texts = {animal: f"Count {animal} n{i}" for i, animal in enumerate(ANIMALS)}
    about = {"encoders": {"passage": {"name": tiny_encoder}}, "passage": tiny_encoder, "query": tiny_encoder}
    return {"folder": indexed(texts, encoder=tiny_encoder).folder, **about}


@pytest.fixture
def models(tiny_encoder, tiny_t5):
    return {"dpr": tiny_encoder, "rag": tiny_t5}


def test_the_contrastive_loss_masks_a_passage_that_is_right_too():
    similarities, first = torch.tensor([[2.0, 1.0, 0.0]]), torch.tensor([0])
    losses = [contrastive_loss(similarities, first, torch.tensor([[True, x, False]])).item() for x in (False, True)]
    assert losses == pytest.approx([0.40761, 0.12693], abs=1e-5)


def test_positives_come_from_citations_answers_or_given_evidence_and_negatives_from_bm25(build, index, tiny_encoder):
    evidence, ranked = [{"text": "one"}, {"text": "two n0"}], {"rankings": [{"ranks": [2, 1]}], "demonstrations": []}
    found = [{"text": "[1]", "corpus_version": "c@1"}, {"text": "So [2] [9]."}]
    variants = [
        {},
        {"evidence": evidence},
        {"evidence": evidence, "demonstrations": []},
        {"evidence": evidence, "responses": found, **ranked},
        {"evidence": evidence, "responses": found, "demonstrations": []},
    ]
    dpr = build("dpr", tiny_encoder, records=[RECORDS[1] | each for each in variants], index=index)
    positives = [[passage["text"] for passage in each.question.positives] for each in dpr.train]
    assert (positives, dpr.counts["no_positive"]) == ([["Count fox n0"], ["two n0"], ["one", "two n0"], ["two n0"]], 1)
    assert [passage["text"] for passage in dpr.train[0].negatives] == ["Count bee n3"]
    with pytest.raises(Refused, match="known to answer"):
        build("dpr", tiny_encoder, records=[RECORDS[0] | {"demonstrations": []}], index=index)


def test_dpr_learns_two_encoders_that_an_index_can_use(run, index, indexed, tiny_encoder):
    made = run(
        "dpr", RECORDS, options={"epochs": 25, "batch_size": 16, "learning_rate": 2e-3}, model=tiny_encoder, index=index
    )
    assert made.metrics["validation_top_1"] >= made.metrics["initial_validation_top_1"] + 0.25
    assert made.metrics["validation_bm25_top_1"] == 1
    weights = [Tower(made.path, side).get_input_embeddings().weight for side in ("passage", "query")]
    assert not torch.allclose(*weights)
    again = indexed({animal: f"Count {animal} n{i}" for i, animal in enumerate(ANIMALS)}, encoder=made.path)
    right = [again.search(f"Now {animal}?", "dense")[0]["document_id"] == animal for animal in ANIMALS]
    assert sum(right) / 8 == pytest.approx(made.metrics["validation_top_1"], abs=0.13)


@pytest.mark.parametrize(
    ("kind", "mode", "lora"), [("t5", "rag-sequence", 0), ("bart", "rag-token", 0), ("t5", "rag-token", 4)]
)
def test_rag_lowers_the_held_out_loss_and_moves_the_query_encoder(run, index, tmp_path, kind, mode, lora):
    options = {"epochs": 2, "mode": mode, "lora_rank": lora, "passages": 2, "validations": 1, "max_new_tokens": 4}
    made = run("rag", RECORDS, options=options | {"query_rate": 1}, model=tiny.seq2seq(tmp_path, kind), index=index)
    assert made.metrics["validation_loss"] < 0.9 * made.metrics["initial_validation_loss"]
    assert made.metrics["validation_query_shift"] > 1e-3 > made.metrics["initial_validation_query_shift"]
    assert AutoModelForSeq2SeqLM.from_pretrained(made.path).config.rag_mode == mode
    vectors = [Tower(place, "query").vectors(["fox"]) for place in (made.path, index["query"])]
    assert abs(vectors[0] - vectors[1]).max() > 0.01


def gradients(objective):
    for loss in objective.losses(0, {})["train"]:
        loss.backward()
    return {name: x.grad for name, x in objective.pair.masters.items() if x.grad is not None}


def test_rags_gradient_is_that_of_the_formula_in_plain_transformers(build, index, tiny_t5, tiny_encoder):
    rag = build("rag", tiny_t5, records=RECORDS[:2], index=index, options={"passages": 3, "micro_batch_tokens": 1})
    model, tower = AutoModelForSeq2SeqLM.from_pretrained(tiny_t5).eval(), Tower(tiny_encoder, "query")
    for question in rag.train:
        logits, rows = (torch.tensor(rag.dense.vectors) @ tower(tower.ids([question.text]))[0]).topk(3)
        labels = torch.tensor([rag.words.answer(question.answers[0])])
        inputs = rag.words.rows(question.text, rag.index.read(rows.tolist()))[0]
        each = torch.stack([-model(torch.tensor([row]), labels=labels).loss * labels.numel() for row in inputs])
        (-(logits.log_softmax(0) + each).logsumexp(0) / 2).backward()
    ours = gradients(rag)
    for prefix, plain in (("main", model), ("query", tower)):
        theirs = {f"{prefix}.{name}": x.grad for name, x in plain.named_parameters() if x.grad is not None}
        assert max(x.abs().max() for x in theirs.values()) > 1e-3
        assert all(torch.allclose(ours[name], x, atol=1e-4, rtol=1e-3) for name, x in theirs.items())


@pytest.mark.parametrize("method", ["dpr", "rag"])
def test_smaller_passes_and_a_restart_change_nothing(run, build, index, models, method, tmp_path_factory):
    def stop(event):
        if event.get("step") == 2:
            channel.stop.set()

    given = {"model": models[method], "index": index}
    whole, small = (
        gradients(build(method, records=RECORDS, options={"micro_batch_tokens": n}, **given)) for n in (9999, 1)
    )
    assert all(torch.allclose(whole[name], small[name], atol=1e-4, rtol=1e-3) for name in whole)
    channel, first, options = (
        Channel(stop),
        tmp_path_factory.mktemp("first"),
        {"validations": 0, "gradient_checkpointing": True},
    )
    with pytest.raises(Interrupted):
        run(method, RECORDS, channel, options, folder=first, **given)
    runs = (
        run(method, RECORDS, options=options, earlier=[first], **given),
        run(method, RECORDS, options=options, **given),
    )
    assert len(runs[0].log) == 2
    for name in ("model.safetensors", "query_encoder/model.safetensors"):
        one, other = (load_file(f"{each.path}/{name}") for each in runs)
        assert all(torch.equal(one[key], other[key]) for key in one)


def test_sft_the_reward_model_and_ppo_all_read_the_evidence_whole(build, reward_model, tiny_model):
    evidence = [{"title": "T", "text": "long " * 60}, {"text": "short"}]
    records = [record | {"evidence": evidence} for record in tiny.records(1)]
    given = {"records": records, "options": {"max_length": 64}}
    rm = build("rm", **given)
    given["options"]["max_new_tokens"] = 8
    sft = build("sft", **given)
    [played] = build("ppo", reward_model=reward_model.path, **given).prompts
    wanted = sft.inputs.model.encoder.prompt(grounded(records[0]["prompt"], evidence))
    assert sft.train[0].prompt == rm.data.train[0].group.prompt == played.ids == played.judged_ids == wanted
    assert (len(wanted) > 300, played.text) == (True, "Question 0")


def test_the_query_encoder_has_a_rate_of_its_own(run, index, tiny_t5):
    options = {"query_rate": 0, "validations": 1, "max_new_tokens": 2}
    found = run("rag", RECORDS, options=options, model=tiny_t5, index=index).metrics
    assert found["validation_query_shift"] < 1e-6
    assert found["validation_loss"] < found["initial_validation_loss"]
