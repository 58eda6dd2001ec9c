"""Models by name: the checkpoints that runs make and the folders that an operator adds."""
