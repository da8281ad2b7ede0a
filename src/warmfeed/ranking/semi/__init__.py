"""SEMI, the ranker that reads a history in two domains (Lei et al., KDD 2021), and CCL, its pre-training."""
