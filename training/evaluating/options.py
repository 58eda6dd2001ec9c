"""The tasks and settings of an evaluation. Nothing slow is imported here."""

from dataclasses import dataclass

from rankloop.ml.options import option
from retrieval.generators.options import AnswerOptions

# By name: its title, and what its file holds.
TASKS = {
    "qa": ("Open-domain QA", "`question` and `answers`, or SQuAD's layout"),
    "abstractive": ("Abstractive QA", "`question` and `answers`, in sentences"),
    "questions": ("Question generation", "the same as for QA; the model is given the answer"),
    "facts": ("Fact verification", "`claim` and `label`: supports, refutes or not enough info"),
    "text": ("Perplexity", "plain text"),
    "preferences": ("Preferences", "any format that an import reads, or RewardBench's; for the reward model"),
}
VERDICTS = {
    **dict.fromkeys(("supports", "support", "supported", "true", "yes", "entailment"), "yes"),
    **dict.fromkeys(("refutes", "refute", "refuted", "contradict", "contradiction", "false", "no"), "no"),
    **dict.fromkeys(("notenoughinfo", "nei", "noinfo", "neutral", "unknown"), "unknown"),
}
# By the last part of a figure's name.
FIGURES = {
    "reward": "Reward",
    "reward_margin": "± 95%",
    "kl": "KL",
    "length": "Words",
    "distinct_3": "Distinct trigrams",
    "perplexity": "Perplexity",
    "exact_match": "Exact match",
    "f1": "F1",
    "rouge_l": "ROUGE-L",
    "bleu_1": "BLEU-1",
    "q_bleu_1": "Q-BLEU-1",
    "accuracy_3": "Accuracy, 3-way",
    "accuracy_2": "Accuracy, 2-way",
    "too_long": "Too long",
}


@dataclass(frozen=True)
class EvaluationOptions(AnswerOptions):
    max_new_tokens: int = option(64, "An answer is cut off after this many tokens.", low=1)
    prompts: int = option(100, "Of the test split and of each task's file, at most this many, drawn at random.", low=1)
    pairs: int = option(5000, "Of a file of preferences, at most this many prompts.", low=1)
