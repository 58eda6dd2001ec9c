"""The settings of each method. No torch here: the web process builds its forms from these."""

from dataclasses import dataclass, field

from rankloop.ml.options import LoopOptions, option


@dataclass(frozen=True)
class SFTOptions(LoopOptions):
    epochs: int = option(1, "Passes over the demonstrations.", low=1)
    top_ranked: bool = option(False, "Also learn from the candidates that a ranking puts first.")
    max_new_tokens: int = option(64, "Length limit of the sample outputs.", low=1)


@dataclass(frozen=True)
class RewardOptions(LoopOptions):
    learning_rate: float = option(3e-5, "AdamW's peak learning rate.", high=1)
    epochs: int = option(1, "Passes over the rankings. More than one usually overfits.", low=1)
    consensus: bool = option(False, "Learn one verdict per pair, its most common vote, instead of every vote.")
    learn_ties: bool = option(False, "Pull tied responses together (a target of 0.5) instead of ignoring ties.")


@dataclass(frozen=True)
class PPOOptions(LoopOptions):
    learning_rate: float = option(5e-5, "AdamW's peak learning rate, for policy and value model.", high=1)
    final_rate: float = option(1.0, "The learning rate falls on a cosine to this share of its peak.", high=1)
    episodes: int = option(512, "Responses to sample and learn from, in all.", low=1)
    minibatches: int = option(2, "A rollout holds this many batches.", low=1)
    ppo_epochs: int = option(1, "Passes over each rollout.", low=1)
    max_new_tokens: int = option(128, "A response that has not stopped after this many tokens is unfinished.", low=1)
    temperature: float = option(1.0, "Sampling temperature; it also divides both models' logits.", low=0.05, high=5)
    kl_coef: float = option(0.05, "Price of each nat of KL from the starting policy.")
    ptx_coef: float = option(0.1, "Weight of the pretraining loss, if there is pretraining text.")
    ptx_length: int = option(128, "Tokens of pretraining text for each episode in a step.", low=2)
    unfinished_penalty: float = option(1.0, "Taken off the reward of a response that never stopped.")
    gae_lambda: float = option(0.95, "GAE's lambda. There is no discount.", high=1)
    clip: float = option(0.2, "How far the probability ratio may move from 1.")
    value_clip: float = option(0.2, "How far a value may move from the rollout's.")


@dataclass(frozen=True)
class Method:
    title: str
    options: type[LoopOptions]
    objective: str  # a function of (Inputs, options), imported by the training process only
    makes: str  # the kind of checkpoint
    quick: dict[str, object] = field(default_factory=dict)  # the preset that takes minutes on a laptop


METHODS = {
    "sft": Method("SFT", SFTOptions, "training.algorithms.sft:SFT", "policy", {"epochs": 2, "max_steps": 20}),
    "rm": Method(
        "Reward model",
        RewardOptions,
        "training.algorithms.reward:Reward",
        "reward",
        {"epochs": 4, "max_steps": 20, "learning_rate": 2e-4},
    ),
    "ppo": Method(
        "PPO-ptx",
        PPOOptions,
        "training.algorithms.ppo:build",
        "policy",
        {"episodes": 96, "max_new_tokens": 64, "ptx_length": 64, "sample_prompts": 8},
    ),
}
