"""Int8 weights that survive outliers, after Xiao et al. 2023 (SmoothQuant).

A few channels of T5's activations are hundreds of times larger than the rest, which one scale would round to zero. So
each channel is divided by its typical size, and the weights take up the difference.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..linear import is_linear
from ..prompting import Prompter
from ..twin import copied_tree

ACTIVATION_LEVELS = 127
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


def sample_batch(prompter: Prompter, most_tokens: int = 48) -> dict[str, Any]:
    """Sample pairs without the model's prompt, which would make a model's arithmetic depend on it."""
    plain = Prompter(prompter.backbone, prompter.tokenizer)
    sources, targets = zip(*_SAMPLES, strict=True)
    ids = plain.source_ids(sources), plain.target_ids(targets)
    return plain.pair_batch(*([row[-most_tokens:] for row in side] for side in ids))


def typical_inputs(model: nn.Module, batch: dict[str, Any]) -> dict[str, Tensor]:
    """By linear layer, the typical size of each input channel, relative to its row."""
    sizes: dict[str, Tensor] = {}

    def measure(name: str, layer: nn.Module, hidden: Tensor) -> Tensor:
        squares = nn.functional.normalize(hidden.flatten(0, -2).float(), dim=1).square().mean(dim=0)
        # A channel that is silent in the samples may not be so on other text.
        sizes[name] = (squares + squares[squares > 0].nanmedian().nan_to_num(1.0) / 4).sqrt()
        return layer(hidden)

    copy = copied_tree(model, lambda name, layer: partial(measure, name, layer) if is_linear(layer) else None)
    copy(**{key: value for key, value in batch.items() if key != "labels"})
    return sizes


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
