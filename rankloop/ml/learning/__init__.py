"""The optimisation loop that every method runs in, with its weights, optimiser and saves."""
