"""Generated text that fits a real limit and still reads as finished."""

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
    "SeqCtlConfig",
    "SeqCtlModel",
    "SeqCtlPipeline",
    "Unit",
    "control",
    "pipeline",
    "register_unit",
    "rerank",
]

register_models()
register_pipeline()
