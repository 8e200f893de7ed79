"""Maximum mutual information decoding (Li et al. 2016)."""
