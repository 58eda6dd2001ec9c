"""Runs: SFT, reward model and PPO-ptx on a frozen snapshot."""
