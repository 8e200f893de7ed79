"""Settings of learned length."""

from typing import Any

from ...length.units import unit_named
from ..configuration_seqctl import SeqCtlConfig

METHODS = ("lenemb", "leninit")


class LengthAdapterConfig(SeqCtlConfig):
    """A backbone that is told how long its text should be (Kikuchi et al. 2016).

    Attributes:
        length_method: "lenemb" gives the remaining length at every step; "leninit" gives the total, once.
        length_unit: The unit that the model counts in.
        max_trained_length: The longest length that it plans for. A larger budget is only a ceiling.
        max_source_share: A budget above this share of the source's length is only a ceiling too, so that a source
            with little to say is not padded. None suits tasks whose output may be as long as the input.
        length_features: The number of smooth basis functions that encode a length.
    """

    model_type = "seqctl_length_adapter"

    length_method: str = "lenemb"
    length_unit: str = "bytes"
    max_trained_length: int = 120
    max_source_share: float | None = None
    length_features: int = 24

    def __post_init__(self, **kwargs: Any) -> None:
        if self.length_method not in METHODS:
            raise ValueError(f"length_method must be one of {', '.join(METHODS)}, not {self.length_method!r}.")
        if self.max_trained_length < 1 or self.length_features < 2:
            raise ValueError(
                f"max_trained_length ({self.max_trained_length}) must be at least 1, and length_features "
                f"({self.length_features}) at least 2."
            )
        unit_named(self.length_unit)
        super().__post_init__(**kwargs)
