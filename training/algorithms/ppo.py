"""PPO-ptx: one prompt, one response, one reward.

objective = E[ r(x, y) - kl_coef * log(policy(y|x) / sft(y|x)) ] + ptx_coef * E_pretrain[ log policy(x) ]
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rankloop.errors import Refused
from rankloop.ml.loading import Source
from rankloop.ml.loop import Metrics, Objective, Validation
from rankloop.ml.packing import Group, runs
from rankloop.ml.sampling import Sample, Sampling
from rankloop.ml.scoring import measure, token_log_probabilities, token_values
from rankloop.ml.weights import Trainable
from training.algorithms import answers, ppo_math
from training.algorithms.config import PPOOptions
from training.algorithms.data import Inputs, cycled, epoch_batch, require, steps_per_epoch
from training.algorithms.pretraining import Pretraining
from training.algorithms.sft import likelihood_losses

# prompt and response ids, and per response token: log_probs, values, returns, advantages. Lists, to be saved as JSON.
Episode = dict[str, list[Any]]


@dataclass
class Outcome:
    """Responses as they were sampled and judged; the tensors in lists have one entry per response token."""

    samples: list[Sample]
    groups: list[Group]
    rewards: Tensor  # [responses]
    scores: Tensor  # the same, less the penalty for not stopping
    log_probs: list[Tensor]
    reference: list[Tensor]
    metrics: Metrics


@dataclass
class PPO(Objective):
    options: PPOOptions
    source: Source
    policy: Trainable
    value: Trainable
    reference: Any
    judge: Callable[[Sequence[Sample]], Tensor]
    prompts: list[answers.Prompt]
    held_out: list[answers.Prompt]
    pretraining: Pretraining | None
    tokens: int

    def __post_init__(self) -> None:
        options = self.options
        self.trainables = {"policy": self.policy, "value": self.value}
        self.counts = {"train": len(self.prompts), "validation": len(self.held_out)}
        self.sampling = Sampling(self.source.encoder.stops, options.max_new_tokens, options.temperature)
        self.steps = options.ppo_epochs * steps_per_epoch(options.episodes, options.batch_size)

    def _play(self, prompts: Sequence[answers.Prompt], *seed: object) -> Outcome:
        samples = answers.answer(self.policy.model, prompts, self.sampling, self.options.seed, *seed)
        groups = [Group(each.prompt, [each.ids]) for each in samples]
        lengths = [len(each.ids) for each in samples]
        log_probs, reference = (
            measure(token_log_probabilities, model, groups, self.tokens, temperature=self.options.temperature)
            for model in (self.policy.model, self.reference)
        )
        rewards, unfinished = self.judge(samples), torch.tensor([float(not each.stopped) for each in samples])
        metrics = {
            "reward": rewards.mean().item(),
            "kl": (log_probs - reference).sum().item() / len(samples),
            "length": sum(lengths) / len(samples),
            "unfinished": unfinished.mean().item(),
        }
        scores = rewards - self.options.unfinished_penalty * unfinished
        return Outcome(
            samples, groups, rewards, scores, [*log_probs.split(lengths)], [*reference.split(lengths)], metrics
        )

    def _rollout(self, number: int) -> dict[str, Any]:
        options = self.options
        size = options.batch_size * options.minibatches
        indices = cycled(len(self.prompts), number * size, min(size, options.episodes - number * size), options.seed)
        outcome = self._play([self.prompts[i] for i in indices], number)
        lengths = [group.response_tokens for group in outcome.groups]
        values = measure(token_values, self.value.model, outcome.groups, self.tokens).split(lengths)
        advantages = [
            ppo_math.advantages(ppo_math.token_rewards(own, reference, score, options.kl_coef), v, options.gae_lambda)
            for own, reference, score, v in zip(
                outcome.log_probs, outcome.reference, outcome.scores.tolist(), values, strict=True
            )
        ]
        whitened = ppo_math.whiten(torch.cat(advantages)).split(lengths)
        episodes = [
            {
                "prompt": each.prompt,
                "response": each.ids,
                "log_probs": outcome.log_probs[i].tolist(),
                "values": values[i].tolist(),
                "returns": (values[i] + advantages[i]).tolist(),
                "advantages": whitened[i].tolist(),
            }
            for i, each in enumerate(outcome.samples)
        ]
        return {"number": number, "episodes": episodes, "metrics": outcome.metrics}

    def losses(self, step: int, log: Metrics) -> dict[str, Iterable[Tensor]]:
        options = self.options
        number, inner = divmod(step, options.ppo_epochs * options.minibatches)
        if not self.state or self.state["number"] != number:
            self.state = self._rollout(number)
        log.update(self.state["metrics"])
        log["prompts"] = 0 if inner else len(self.state["episodes"])
        episodes = epoch_batch(self.state["episodes"], inner, options.batch_size, options.seed + number)
        terms: dict[str, Iterable[Tensor]] = {
            "policy": self._policy_losses(episodes, log),
            "value": self._value_losses(episodes),
        }
        if self.pretraining and options.ptx_coef:
            terms["ptx"] = self._ptx_losses(self.pretraining.batch(step, len(episodes)), log)
        return terms

    def _micro_batches(self, episodes: list[Episode], *names: str) -> Iterator[tuple[list[Group], int, list[Tensor]]]:
        """Groups, the response tokens of the whole step, and the named columns of the episodes."""
        groups = [Group(episode["prompt"], [episode["response"]]) for episode in episodes]
        total, device = sum(group.response_tokens for group in groups), self.policy.model.device
        for run in runs(groups, self.tokens):
            columns = [torch.tensor([x for e in episodes[run] for x in e[name]], device=device) for name in names]
            yield groups[run], total, columns

    def _policy_losses(self, episodes: list[Episode], log: Metrics) -> Iterator[Tensor]:
        for groups, total, (old, advantages) in self._micro_batches(episodes, "log_probs", "advantages"):
            ratio = (token_log_probabilities(self.policy.model, groups, self.options.temperature) - old).exp()
            log["ratio"] += ratio.sum().item() / total
            log["clipped"] += ((ratio - 1).abs() > self.options.clip).sum().item() / total
            yield ppo_math.policy_losses(ratio, advantages, self.options.clip).sum() / total

    def _value_losses(self, episodes: list[Episode]) -> Iterator[Tensor]:
        for groups, total, (old, returns) in self._micro_batches(episodes, "values", "returns"):
            values = token_values(self.value.model, groups)
            yield ppo_math.value_losses(values, old, returns, self.options.value_clip).sum() / total

    def _ptx_losses(self, blocks: list[Group], log: Metrics) -> Iterator[Tensor]:
        for loss in likelihood_losses(self.policy.model, blocks, self.tokens):
            log["pretraining_loss"] += loss.item()
            yield self.options.ptx_coef * loss

    def validate(self) -> Validation:
        count = self.options.sample_prompts if self.held_out else answers.SHOWN
        prompts = answers.choose(self.held_out or self.prompts, count, self.options.seed)
        # The same seeds each time, so that a change in the figures is a change in the policy.
        outcome = self._play(prompts, "validation")
        metrics = outcome.metrics if self.held_out else {}
        if self.pretraining and self.pretraining.held_out:
            log_probs = measure(token_log_probabilities, self.policy.model, self.pretraining.held_out, self.tokens)
            metrics["pretraining_loss"] = -log_probs.mean().item()
        return Validation(metrics, answers.shown(prompts, outcome.samples, self.source.encoder.decode, outcome.rewards))

    def export(self, folder: Path) -> None:
        self.source.save_policy(self.policy.export(), folder)


def build(inputs: Inputs, options: PPOOptions) -> PPO:
    if not inputs.reward_model:
        raise Refused("PPO needs a reward model.")
    source, compute, tokens = inputs.model, inputs.compute, inputs.tokens(options)
    prompts, too_long = answers.queued_prompts(inputs, "train", options.max_length, options.max_new_tokens)
    held_out, held_out_too_long = answers.queued_prompts(
        inputs, "validation", options.max_length, options.max_new_tokens
    )
    require(len(prompts), too_long, "prompts")
    pretraining = None
    if inputs.pretrain_text:
        length, blocks = source.max_length(options.ptx_length), options.episodes * options.ppo_epochs
        pretraining = Pretraining(inputs.pretrain_text, source.encoder, length, blocks, options.seed)
    objective = PPO(
        options,
        source,
        judge=answers.Judge(inputs, tokens),
        policy=Trainable(source.policy, compute, options.lora_rank),
        value=Trainable(inputs.reward_model.scorer, compute, options.lora_rank),
        reference=compute.place(source.policy()).requires_grad_(False),
        prompts=prompts,
        held_out=held_out,
        pretraining=pretraining,
        tokens=tokens,
    )
    objective.counts["too_long"] = too_long + held_out_too_long
    return objective
