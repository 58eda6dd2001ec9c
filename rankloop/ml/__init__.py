"""The model core: loading, encoding, packing, sampling, scoring and the optimisation loop."""
