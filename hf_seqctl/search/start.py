"""A decoder that has read its inputs and written nothing, from which any number of searches can set out."""

from dataclasses import dataclass

from torch import Tensor

from ..backends.protocol import Decoder


@dataclass(frozen=True)
class Start:
    decoder: Decoder
    places: Tensor  #: [inputs]; the row of `decoder` that has read each input of the search.

    def after(self, owners: Tensor, tokens: Tensor | None = None) -> Decoder:
        """A decoder with a row for each of `owners`, which has written its row of `tokens`."""
        decoder = self.decoder.fork()
        decoder.advance(self.places[owners], owners.new_empty(len(owners), 0) if tokens is None else tokens)
        return decoder
