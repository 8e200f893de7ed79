"""What a text says that must survive shortening: items, spellings, negations, language. Nothing here loads a model."""
