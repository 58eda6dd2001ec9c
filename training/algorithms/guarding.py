"""When the reward that is optimised and a second one that is not have parted. No torch here."""

from collections.abc import Mapping, Sequence

LEAST_PROMPTS = 20  # on fewer, the two rewards part by chance


def parted(validations: Sequence[Mapping[str, float]], patience: int) -> bool:
    """The guard's reward has not beaten its best for this many validations, while the training reward rose."""
    if not patience or not validations or not all("validation_guard_reward" in each for each in validations):
        return False
    best = max(range(len(validations)), key=lambda i: validations[i]["validation_guard_reward"])
    rose = validations[-1]["validation_reward"] > validations[best]["validation_reward"]
    return len(validations) - 1 - best >= patience and rose
