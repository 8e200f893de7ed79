"""Generated text that fits a real limit and still reads as finished."""

from .data.noise import Noise, add_noise
from .length.budget import LengthWarning
from .length.processors import FixLenLogitsProcessor, FixRngLogitsProcessor, LengthStoppingCriteria
from .length.units import Unit, register_unit
from .mmi.anti_lm import AntiLMLogitsProcessor
from .mmi.methods import AntiLM, Bidi
from .mmi.reranking import Candidate
from .models.adapter.configuration_adapter import LengthAdapterConfig
from .models.adapter.modeling_adapter import LengthAdapterModel
from .models.auto import AutoSeqCtlModel, control, register_models
from .models.configuration_seqctl import SeqCtlConfig
from .models.modeling_seqctl import SeqCtlModel
from .models.rnn.configuration_rnn import RnnSeq2SeqConfig
from .models.rnn.modeling_rnn import RnnSeq2SeqForConditionalGeneration
from .models.rnn.tagging import TaggedText
from .pipelines import HEADLINE_MODEL, SeqCtlPipeline, pipeline, register_pipeline
from .reranking import rerank

__all__ = [
    "HEADLINE_MODEL",
    "AntiLM",
    "AntiLMLogitsProcessor",
    "AutoSeqCtlModel",
    "Bidi",
    "Candidate",
    "FixLenLogitsProcessor",
    "FixRngLogitsProcessor",
    "LengthAdapterConfig",
    "LengthAdapterModel",
    "LengthStoppingCriteria",
    "LengthWarning",
    "Noise",
    "RnnSeq2SeqConfig",
    "RnnSeq2SeqForConditionalGeneration",
    "SeqCtlConfig",
    "SeqCtlModel",
    "SeqCtlPipeline",
    "TaggedText",
    "Unit",
    "add_noise",
    "control",
    "pipeline",
    "register_unit",
    "rerank",
]

register_models()
register_pipeline()
