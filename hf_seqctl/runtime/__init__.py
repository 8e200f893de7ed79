"""What every layer needs to know about a backbone: its limits, prompts, batches and weights."""
