"""Our PreTrainedModel classes."""
