"""Encoding a padded batch in groups of similar length, so that little arithmetic is spent on padding."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

#: A group is closed once it has this many tokens, which is enough for the CPU's kernels to reach their speed.
_GROUP_TOKENS = 384


def encode_in_groups(
    forward: Callable[..., Any], input_ids: Tensor | None = None, attention_mask: Tensor | None = None, **kwargs: Any
) -> Any:
    """`forward` of a text encoder. States at padded positions, which nothing attends to, may differ."""
    plain = all(value is None or value is False or key == "return_dict" for key, value in kwargs.items())
    if not plain or input_ids is None or attention_mask is None or not input_ids.is_cpu or attention_mask.dim() != 2:
        return forward(input_ids=input_ids, attention_mask=attention_mask, **kwargs)
    width = input_ids.shape[1]
    ends, order = (attention_mask.bool() * torch.arange(1, width + 1)).amax(dim=1).clamp(min=1).sort(descending=True)
    states, start = None, 0
    while start < len(order):
        length = int(ends[start])
        rows = order[start : start + max(_GROUP_TOKENS // length, 1)]
        output = forward(input_ids=input_ids[rows, :length], attention_mask=attention_mask[rows, :length], **kwargs)
        if list(output.keys()) != ["last_hidden_state"] or output[0].shape[1] != length:
            return forward(input_ids=input_ids, attention_mask=attention_mask, **kwargs)
        states = output[0].new_zeros(len(order), width, output[0].shape[2]) if states is None else states
        states[rows, :length] = output[0]
        start += len(rows)
    return type(output)(last_hidden_state=states)
