"""The two objects that a backend provides."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from torch import Tensor
from transformers import PreTrainedModel

from .shortlist import Shortlist

#: (ids, prompt length, each row's input, positions in this pass) -> extra arguments for `forward`.
StepInputs = Callable[[Tensor, int, Tensor, int], dict[str, Any]]


class Decoder(Protocol):
    """Reads each input's prompt once, then follows rows as they branch and end."""

    prompt_length: int
    ids: Tensor  #: [rows, prompt + generated]
    shortlist: Shortlist | None

    @property
    def logits(self) -> Tensor:
        """[rows, vocabulary]; for the next token."""

    @property
    def caching(self) -> str:
        """How it keeps what it has read, in words for the plan."""

    def log_probs(self) -> Tensor: ...

    def restrict(self, shortlist: Shortlist) -> None:
        """From now on, other tokens score minus infinity."""

    def fork(self) -> "Decoder":
        """A decoder that goes on independently from here."""

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        """The new rows are the rows `parents`, each followed by its row of `tokens` [new rows, any number].

        A row that is no parent is released.
        """


class Backend(Protocol):
    """Runs a backbone for one call of `generate`."""

    #: What it is, in words for the plan.
    description: str
    #: Whether its decoders can `restrict` themselves.
    takes_shortlist: bool

    @property
    def model(self) -> PreTrainedModel:
        """The backbone, or a copy of it, whose encoder this backend runs."""

    def decoder(self, prompt_ids: Tensor, model_kwargs: dict[str, Any], step_inputs: StepInputs | None) -> Decoder:
        """Admit a row for each input, and read its prompt. `model_kwargs` is left as it is."""

    def running(self) -> AbstractContextManager[Any]:
        """To be held while decoding."""
