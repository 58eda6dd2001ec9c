import random


def derive_seed(*parts: object) -> int:
    return random.Random(repr(parts)).getrandbits(48)
