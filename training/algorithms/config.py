"""The settings of each method. No torch here: the web process builds its forms from these."""

from dataclasses import dataclass
from typing import Literal

from rankloop.errors import Refused
from rankloop.ml.options import LoopOptions, option
from retrieval.generators.options import RAG_MODES


@dataclass(frozen=True)
class MixOptions(LoopOptions):
    ptx_coef: float = option(0.1, "Weight of the pretraining loss, if there is pretraining text.")
    ptx_length: int = option(128, "Tokens of pretraining text for each prompt in a step.", low=2)


@dataclass(frozen=True)
class PolicyOptions(LoopOptions):
    sample_prompts: int = option(16, "Validation prompts that are answered at each validation.", low=1)
    max_new_tokens: int = option(64, "Length limit of the sample outputs.", low=1)
    temperature: float = option(0.7, "Of the sample outputs.", low=0.05, high=5)


@dataclass(frozen=True)
class AnchoredOptions(PolicyOptions):
    """For the methods that hold the policy near its starting point."""

    temperature: float = option(1.0, "Sampling temperature; it also divides both models' logits.", low=0.05, high=5)
    max_kl: float = option(50.0, "Stop, keeping the last good weights, if the KL per response passes this.", low=1e-6)


@dataclass(frozen=True)
class SFTOptions(PolicyOptions, MixOptions):
    epochs: int = option(1, "Passes over the demonstrations.", low=1)
    top_ranked: bool = option(False, "Also learn from the candidates that a ranking puts first.")
    all_turns: bool = option(False, "Also learn from the assistant's earlier turns in a conversation.")


@dataclass(frozen=True)
class RewardOptions(LoopOptions):
    learning_rate: float = option(1e-4, "AdamW's peak learning rate.", high=1)
    epochs: int = option(1, "Passes over the rankings. More than one usually overfits.", low=1)
    consensus: bool = option(False, "Learn one verdict per pair, its most common vote, instead of every vote.")
    learn_ties: bool = option(False, "Pull tied responses together (a target of 0.5) instead of ignoring ties.")
    resample: bool = option(False, "Draw the training prompts with replacement, as for a guard.")
    held_out_labelers: str = option("", "Labelers, with commas between, to test on instead of learning from.")
    held_out_share: float = option(0.0, "Hold out this share of the labelers, chosen by the seed.", high=0.9)


@dataclass(frozen=True)
class DPOOptions(AnchoredOptions, RewardOptions):
    learning_rate: float = option(1e-5, "AdamW's peak learning rate.", high=1)
    beta: float = option(0.1, "Price of each nat of KL from the starting policy.", low=1e-6)


@dataclass(frozen=True)
class OnlineOptions(AnchoredOptions, MixOptions):
    learning_rate: float = option(3e-5, "AdamW's peak learning rate.", high=1)
    final_rate: float = option(1.0, "The learning rate falls on a cosine to this share of its peak.", high=1)
    ptx_coef: float = option(0.5, "Weight of the pretraining loss, if there is pretraining text.")
    episodes: int = option(512, "Responses to sample and learn from, in all.", low=1)
    minibatches: int = option(4, "A rollout holds this many batches.", low=1)
    ppo_epochs: int = option(1, "Passes over each rollout.", low=1)
    max_new_tokens: int = option(128, "A response that has not stopped after this many tokens is unfinished.", low=1)
    kl_coef: float = option(0.25, "Price of each nat of KL from the starting policy.")
    kl_target: float = option(0.0, "Adapt kl_coef so as to reach this KL per response; 0 keeps it fixed.")
    kl_horizon: int = option(64, "With kl_target, kl_coef changes by at most a fifth in this many episodes.", low=1)
    unfinished_penalty: float = option(1.0, "Taken off the reward of a response that never stopped.")
    guard_patience: int = option(
        2, "With a guard: validations without a new best before the run ends; 0 never ends it."
    )
    clip: float = option(0.2, "How far the probability ratio may move from 1.")

    @property
    def responses(self) -> int:
        """Sampled for each prompt."""
        return 1


@dataclass(frozen=True)
class PPOOptions(OnlineOptions):
    gae_lambda: float = option(0.95, "GAE's lambda. There is no discount.", high=1)
    value_clip: float = option(0.2, "How far a value may move from the rollout's.")


@dataclass(frozen=True)
class RLOOOptions(OnlineOptions):
    batch_size: int = option(4, "Prompts per optimiser step, over all processes.", low=1)
    learning_rate: float = option(5e-5, "AdamW's peak learning rate.", high=1)
    minibatches: int = option(2, "A rollout holds this many batches.", low=1)
    k: int = option(4, "Responses to each prompt; each one's baseline is the mean of the others.", low=2, high=64)

    @property
    def responses(self) -> int:
        return self.k


@dataclass(frozen=True)
class RetrievalOptions(LoopOptions):
    epochs: int = option(1, "Passes over the questions.", low=1)
    validation_prompts: int = option(500, "A validation asks at most this many questions.", low=1)

    def __post_init__(self) -> None:
        if self.all_processes > 1 or self.strategy != "ddp":
            raise Refused("DPR and RAG train in one process; leave processes, hosts and strategy as they are.")


@dataclass(frozen=True)
class DPROptions(RetrievalOptions):
    batch_size: int = option(16, "Questions per optimiser step. Each is set against all passages of the step.", low=1)
    learning_rate: float = option(2e-5, "AdamW's peak learning rate.", high=1)
    negatives: int = option(1, "For each question, passages that BM25 ranks high and that lack the answer.", high=50)
    validation_passages: int = option(
        5000, "A validation searches this many: those that BM25 finds, and others at random.", low=1
    )


@dataclass(frozen=True)
class RAGOptions(RetrievalOptions):
    validation_prompts: int = option(200, "A validation asks at most this many questions.", low=1)
    mode: str = option("rag-sequence", "How passages are summed over.", choices=RAG_MODES)
    query_rate: float = option(0.05, "The query encoder's learning rate, as a share of the generator's.", high=100)
    passages: int = option(5, "Retrieved for each question.", low=1, high=50)
    max_new_tokens: int = option(32, "Length limit of the sample outputs.", low=1)


Preset = dict[str, object]


@dataclass(frozen=True)
class Method:
    title: str
    summary: str
    options: type[LoopOptions]
    objective: str  # a function of (Inputs, options), imported by the training process only
    learns_from: Literal["demonstrations", "rankings", "prompts"]
    quick: Preset  # takes minutes on a laptop
    paper: Preset
    makes: str = "policy"  # the kind of checkpoint
    reward_model: Literal["none", "optional", "required"] = "none"

    @property
    def takes_text(self) -> bool:
        return issubclass(self.options, MixOptions)

    @property
    def takes_corpus(self) -> bool:
        return issubclass(self.options, RetrievalOptions)

    def preset(self, name: str) -> Preset:
        return {"quick": self.quick, "paper": self.paper}.get(name, {})


_QUICK_ONLINE: Preset = {"episodes": 96, "max_new_tokens": 64, "ptx_length": 64, "sample_prompts": 8}
_PAPER_ONLINE: Preset = {
    "episodes": 256_000,
    "minibatches": 8,
    "learning_rate": 9e-6,
    "warmup": 0.0025,
    "kl_coef": 0.02,
    "ema": 0.992,
    "max_length": 2048,
}
METHODS = {
    "sft": Method(
        "SFT",
        "Teaches a model the demonstrations.",
        SFTOptions,
        "training.algorithms.sft:SFT",
        "demonstrations",
        quick={"epochs": 2, "max_steps": 20},
        paper={"epochs": 16, "batch_size": 32, "learning_rate": 9.65e-6, "warmup": 0, "max_length": 2048},
        reward_model="optional",
    ),
    "rm": Method(
        "Reward model",
        "Learns to score responses as the labelers rank them.",
        RewardOptions,
        "training.algorithms.reward:Reward",
        "rankings",
        quick={"epochs": 4, "max_steps": 20, "learning_rate": 2e-4},
        paper={"batch_size": 64, "learning_rate": 9e-6, "warmup": 0, "max_length": 2048},
        makes="reward",
    ),
    "ppo": Method(
        "PPO-ptx",
        "Improves a policy against a reward model, on all training prompts.",
        PPOOptions,
        "training.algorithms.ppo:PPO",
        "prompts",
        quick=_QUICK_ONLINE,
        paper=_PAPER_ONLINE | {"batch_size": 64},
        reward_model="required",
    ),
    "dpo": Method(
        "DPO",
        "Improves a policy straight from the rankings, with no reward model.",
        DPOOptions,
        "training.algorithms.dpo:DPO",
        "rankings",
        quick={"epochs": 2, "max_steps": 20},
        paper={"batch_size": 64, "learning_rate": 1e-6, "final_rate": 1, "max_length": 2048},
        reward_model="optional",
    ),
    "rloo": Method(
        "RLOO",
        "Like PPO, but sets several responses to a prompt against each other, and so needs no value model.",
        RLOOOptions,
        "training.algorithms.rloo:RLOO",
        "prompts",
        quick=_QUICK_ONLINE,
        paper=_PAPER_ONLINE | {"batch_size": 16},
        reward_model="required",
    ),
    "dpr": Method(
        "DPR",
        "Trains a query encoder and a passage encoder to find the passages that answer the prompts.",
        DPROptions,
        "training.algorithms.dpr:DPR",
        "prompts",
        quick={"max_steps": 20, "validation_passages": 1000, "validation_prompts": 100},
        paper={"epochs": 40, "batch_size": 128, "learning_rate": 1e-5, "final_rate": 0},
        makes="encoder",
    ),
    "rag": Method(
        "RAG",
        "Trains a BART or a T5 together with the corpus's query encoder to give the demonstrations.",
        RAGOptions,
        "training.algorithms.rag:RAG",
        "demonstrations",
        quick={"max_steps": 10, "validation_prompts": 20},
        paper={"passages": 10, "batch_size": 64, "learning_rate": 3e-5, "query_rate": 1},
        makes="seq2seq",
    ),
}
