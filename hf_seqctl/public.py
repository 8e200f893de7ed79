"""The names that `hf_seqctl` offers."""

from .backends.protocol import Backend, Decoder
from .backends.torch_backend import TorchBackend
from .checks.protocol import Check, Fault, Output, ReviewWarning
from .constraints.protocol import Constraint, Drafts
from .constraints.text import TextConstraint
from .data.noise import Noise, add_noise
from .length.budget import LengthWarning
from .length.processors import FixLenLogitsProcessor, FixRngLogitsProcessor, LengthStoppingCriteria
from .length.units import Unit, register_unit
from .mmi.anti_lm import AntiLMLogitsProcessor
from .mmi.methods import AntiLM, Bidi
from .mmi.reranking import Candidate
from .models.adapter.configuration_adapter import LengthAdapterConfig
from .models.adapter.modeling_adapter import LengthAdapterModel
from .models.auto import AutoSeqCtlModel, control
from .models.configuration_seqctl import SeqCtlConfig
from .models.modeling_seqctl import SeqCtlModel
from .models.rnn.configuration_rnn import RnnSeq2SeqConfig
from .models.rnn.modeling_rnn import RnnSeq2SeqForConditionalGeneration
from .models.rnn.tagging import TaggedText
from .pipelines import SeqCtlPipeline, pipeline
from .reranking import rerank
from .shipped import DEFAULT_MODEL, HEADLINE_MODEL

__all__ = [
    "DEFAULT_MODEL",
    "HEADLINE_MODEL",
    "AntiLM",
    "AntiLMLogitsProcessor",
    "AutoSeqCtlModel",
    "Backend",
    "Bidi",
    "Candidate",
    "Check",
    "Constraint",
    "Decoder",
    "Drafts",
    "Fault",
    "FixLenLogitsProcessor",
    "FixRngLogitsProcessor",
    "LengthAdapterConfig",
    "LengthAdapterModel",
    "LengthStoppingCriteria",
    "LengthWarning",
    "Noise",
    "Output",
    "ReviewWarning",
    "RnnSeq2SeqConfig",
    "RnnSeq2SeqForConditionalGeneration",
    "SeqCtlConfig",
    "SeqCtlModel",
    "SeqCtlPipeline",
    "TaggedText",
    "TextConstraint",
    "TorchBackend",
    "Unit",
    "add_noise",
    "control",
    "pipeline",
    "register_unit",
    "rerank",
]
