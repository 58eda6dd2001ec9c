"""The model core. Here models are loaded, given tokens, sampled and scored; `learning` trains them."""
