"""Training on monolingual text (Wu et al. 2019), and synthesis under length budgets."""
