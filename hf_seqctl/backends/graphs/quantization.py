"""Int8 weights that survive outliers, after Xiao et al. 2023 (SmoothQuant).

A few channels of T5's activations are hundreds of times larger than the rest, which one scale would round to zero. So
each channel is divided by its typical size, and the weights take up the difference.
"""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...runtime.linear import is_linear
from ...runtime.prompting import Prompter
from ..twin import copied_tree

#: The layers that follow an activation function. The others read a norm or an average, whose rows are alike in size.
_AFTER_ACTIVATION = (".wo", ".fc2", ".down_proj", ".mlp.c_proj")
#: Which channels are large depends little on the text.
_SAMPLES = (
    (
        "The port authority said on Monday that 1,240 ships (up 8%) had called at Valparaiso since March, although "
        "two of its cranes are still waiting for parts.",
        "Port traffic rises 8% in spite of broken cranes, officials say.",
    ),
    (
        'Could you tell me when the next train leaves? "I don\'t know," she replied; "ask at the desk."',
        "Sure! It leaves at 9:15 from platform two. Der Zug fährt um neun Uhr ab.",
    ),
)


class InputProfile(NamedTuple):
    channels: Tensor  #: The typical size of each, relative to its row.
    uneven_rows: bool  #: Whether each row needs a scale of its own.


def sample_batch(prompter: Prompter, most_tokens: int = 48) -> dict[str, Any]:
    """Sample pairs without the model's prompt, which would make a model's arithmetic depend on it."""
    plain = Prompter(prompter.backbone, prompter.tokenizer)
    sources, targets = zip(*_SAMPLES, strict=True)
    ids = plain.source_ids(sources), plain.target_ids(targets)
    return plain.pair_batch(*([row[-most_tokens:] for row in side] for side in ids))


def input_profiles(model: nn.Module, batch: dict[str, Any]) -> dict[str, InputProfile]:
    """By the name of each linear layer."""
    profiles: dict[str, InputProfile] = {}

    def measure(name: str, layer: nn.Module, hidden: Tensor) -> Tensor:
        squares = nn.functional.normalize(hidden.flatten(0, -2).float(), dim=1).square().mean(dim=0)
        # A channel that is silent in the samples may not be so on other text.
        channels = (squares + squares[squares > 0].nanmedian().nan_to_num(1.0) / 4).sqrt()
        profiles[name] = InputProfile(channels, name.endswith(_AFTER_ACTIVATION))
        return layer(hidden)

    copy = copied_tree(model, lambda name, layer: partial(measure, name, layer) if is_linear(layer) else None)
    copy(**{key: value for key, value in batch.items() if key != "labels"})
    return profiles


def _weight_levels() -> int:
    """Without VNNI, x86 adds pairs of products in 16 bits, where only weights of 7 bits cannot overflow."""
    cpu = torch.cpu.get_capabilities()
    return 63 if cpu["architecture"] == "x86_64" and not (cpu.get("avx512_vnni") or cpu.get("avx_vnni")) else 127


def quantized(matrix: Tensor, typical: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For `matrix` [outputs, inputs]: int8 weights, each output's scale, and the factor for each input channel."""
    columns = torch.linalg.vector_norm(matrix, dim=0)
    smoothing = (columns.clamp(min=1e-3 * float(columns.mean()) + 1e-20) / typical).sqrt()
    matrix = matrix / smoothing
    least, most = matrix.aminmax(dim=1)
    scales = torch.maximum(most, -least).clamp(min=1e-20) / _weight_levels()
    return matrix.div_(scales[:, None]).round_().to(torch.int8), scales, smoothing
