"""Computes cells, each a detector on a batch of claimants: in parallel, cached, here or on a cluster."""
