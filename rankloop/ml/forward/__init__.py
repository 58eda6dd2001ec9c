"""Our own forward pass of the common decoders: over a packed tree, or one token at a time from a cache."""
