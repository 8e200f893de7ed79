"""Training recipes, installed as `hf_seqctl.recipes`."""
