"""One file per objective. Each supplies batches and a loss to the loop in rankloop.ml."""
