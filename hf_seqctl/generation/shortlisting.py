"""Whether a call scores only a shortlist of the vocabulary."""

import torch

from ..length.endings import ending_tokens
from ..length.meter import Meter
from ..runtime.backbone import id_list
from ..runtime.decoder import Decoder
from ..runtime.linear import is_linear
from ..runtime.shortlist import FREQUENT, Shortlist, task_suits_shortlist
from ..runtime.twin import is_patched
from .arguments import Request
from .controlled import Controlled


def apply_shortlist(decoder: Decoder, model: Controlled, request: Request, meter: Meter) -> None:
    """Restrict `decoder` if asked to or, under `fast`, if the task suits it and nothing may want a rare token."""
    config, ids, backbone = request.config, request.source_ids, model.backbone
    constrained = config.do_sample or config.sequence_bias or request.mmi is not None or request.has_own_processors
    automatic = request.shortlist is None and model.fast and not constrained and backbone.device.type == "cpu"
    if not (request.shortlist or automatic) or ids is None or meter.size < 2 * FREQUENT:
        return
    if hasattr(backbone, "prepare_generation") or not is_linear(backbone.get_output_embeddings()):
        return  # Our recurrent model has a shortlist of its own.
    logits, ids = decoder.logits, ids.clamp(max=meter.size - 1)
    visible = meter.visible(ids.device)
    if (automatic and not task_suits_shortlist(ids, visible[ids], logits)) or is_patched(backbone):
        return
    endings = torch.cat(meter.tables(ending_tokens, ids.device))
    special = [
        *id_list(config.eos_token_id),
        *id_list(config.forced_eos_token_id),
        *id_list(config.forced_bos_token_id),
    ]
    decoder.restrict(Shortlist.of(ids, logits, torch.cat([endings, ids.new_tensor(special)])))
