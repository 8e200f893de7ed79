"""Natural language inference: whether one text follows from another."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from ..runtime.batching import length_batches
from .choice import exact_backend

_MOST_TOKENS = 512
_BATCH_TOKENS = 2048


class Inference:
    """A classifier of (premise, hypothesis) pairs that has the labels entailment and contradiction."""

    def __init__(self, name: str, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        self.model = AutoModelForSequenceClassification.from_pretrained(name, use_safetensors=True).to(device, dtype)
        labels = {label.lower(): index for index, label in self.model.config.id2label.items()}
        self._columns = [labels["entailment"], labels["contradiction"]]

    @torch.inference_mode()
    def __call__(self, sources: Sequence[str], texts: Sequence[str]) -> list[list[float]]:
        """For each pair, the probabilities of entailment and of contradiction."""
        rows = self.tokenizer(list(sources), list(texts), truncation=True, max_length=_MOST_TOKENS)
        model, results = exact_backend(self.model).backend.model, torch.zeros(len(texts), 2)
        for batch in length_batches(list(map(len, rows["input_ids"])), len(texts), _BATCH_TOKENS):
            inputs = self.tokenizer.pad({key: [rows[key][row] for row in batch] for key in rows}, return_tensors="pt")
            logits = model(**inputs.to(self.model.device)).logits
            results[batch] = logits.float().softmax(dim=1)[:, self._columns].cpu()
        return results.tolist()
