"""A stock model behind our `generate`."""

import copy
import json
import warnings
from pathlib import Path
from typing import Any, Self

import torch
from huggingface_hub import CommitInfo
from safetensors.torch import save_file
from transformers import AutoConfig, AutoTokenizer, GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from .. import generation
from ..backends.protocol import StepInputs
from ..checks.protocol import ReviewWarning
from ..data.atomic import finish_writing, whole_files
from ..hub import shims
from ..hub.model import push_model
from ..hub.repository import looks_like_id
from ..length.budget import Budget, LengthWarning
from ..length.meter import Meter, meter_for
from ..mmi.methods import MmiMethod
from ..runtime.backbone import check_tokenizer, vocabulary_size
from ..runtime.prompting import Prompter, prompter_for
from ..runtime.weights import state_sample, weights_sample
from . import checkpoint
from .configuration_seqctl import SeqCtlConfig


class SeqCtlModel(PreTrainedModel):
    """Wraps `backbone` and shares its weights. Only `config.lora` changes the backbone, by adding LoRA layers."""

    config_class = SeqCtlConfig
    base_model_prefix = "backbone"
    supports_gradient_checkpointing = True

    def __init__(self, config: SeqCtlConfig, backbone: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        check_tokenizer(backbone, tokenizer)
        super().__init__(config)
        config.attach(backbone.config)
        self.backbone = backbone
        self.tokenizer = tokenizer
        #: Whether `generate` uses the speed-ups that may change the text. It is not saved.
        self.fast = False
        self.generation_config = copy.deepcopy(backbone.generation_config)
        self.main_input_name = backbone.main_input_name
        self.all_tied_weights_keys: dict[str, str] = {}
        self._helpers: dict[str | Path, SeqCtlModel] = {}
        #: The local checkpoint that this model was last read from or written to, and a sample of the weights there.
        self._saved: tuple[Path, torch.Tensor] | None = None
        self.training = backbone.training
        if config.origin is None and looks_like_id(backbone.name_or_path):
            config.update({"origin": backbone.name_or_path})
        if config.lora is not None:
            from peft import LoraConfig, inject_adapter_in_model

            inject_adapter_in_model(LoraConfig(**config.lora), backbone)
            backbone.train(self.training)
        if config.base_model is not None:
            self._first_base_sample = self._base_sample()

    @property
    def meter(self) -> Meter:
        return meter_for(self.tokenizer, vocabulary_size(self.backbone))

    @property
    def prompter(self) -> Prompter:
        config = self.config
        return prompter_for(self.backbone, self.tokenizer, config.prompt_prefix, config.prompt_suffix, config.styles)

    def forward(
        self,
        input_ids: Any = None,
        attention_mask: Any = None,
        labels: Any = None,
        **kwargs: Any,
    ) -> Any:
        """The backbone's `forward`. With `source_rows`, each target's row of `input_ids`, a source is encoded once."""
        if (source_rows := kwargs.pop("source_rows", None)) is not None:
            states = self.get_encoder()(input_ids=input_ids, attention_mask=attention_mask)[0]
            input_ids, attention_mask = None, attention_mask[source_rows]
            kwargs["encoder_outputs"] = (states[source_rows],)
        return self.backbone(input_ids=input_ids, attention_mask=attention_mask, labels=labels, **kwargs)

    def generate(self, inputs: Any = None, generation_config: Any = None, **kwargs: Any) -> Any:
        """Stock `generate`, plus budgets (`length_bytes`, `min_length_chars`, ...), `keep`, `checks`, `seed` and `mmi`.

        Warns:
            LengthWarning: Some results are below their lower bound.
            ReviewWarning: A check found something wrong with some results.
        """
        if kwargs.get("alternatives"):
            raise ValueError("alternatives is an argument of the pipeline; pass num_return_sequences to generate.")
        result = generation.generate(self, _arguments(inputs, generation_config, kwargs))
        if result.short_rows:
            warnings.warn(LengthWarning(result.short_rows), stacklevel=2)
        if reasons := {row: one.reasons for row, one in enumerate(result.results or ()) if one.reasons}:
            warnings.warn(ReviewWarning(reasons), stacklevel=2)
        return result.output

    def plan(self, inputs: Any = None, generation_config: Any = None, **kwargs: Any) -> generation.Plan:
        """How `generate` would run with these arguments, and why; print it. The model reads the inputs once."""
        return generation.generate(self, _arguments(inputs, generation_config, kwargs), only_plan=True).plan

    @classmethod
    def can_generate(cls) -> bool:
        return True

    def planned_lengths(self, budget: Budget, source_ids: torch.Tensor | None) -> torch.Tensor | None:
        """[rows]: the length that a subclass with learned length aims for."""
        return None

    def step_inputs(self, planned: torch.Tensor | None) -> StepInputs | None:
        """What a subclass adds to the backbone's arguments at each decoding step."""
        return None

    def block_weights(self) -> torch.Tensor | None:
        """[blocks, features, width]: what turns the one tensor of `step_inputs` into each block's added input."""
        return None

    def set_generation_defaults(self, **defaults: Any) -> None:
        """Set default arguments of `generate`, which are saved with the model. None removes one."""
        generation.check_defaults(dict.fromkeys(defaults))  # A misspelt key has no value in "{key:5}".
        merged = {
            key: value for key, value in (self.config.generation_defaults | defaults).items() if value is not None
        }
        if isinstance(method := merged.get("mmi"), MmiMethod):
            merged["mmi"] = method.to_dict()
        generation.check_defaults(merged)
        self.config.generation_defaults = json.loads(json.dumps(merged, default=lambda value: value.tolist()))

    def helper(self, model: Any, tokenizer: PreTrainedTokenizerBase | None = None) -> Prompter:
        """The language or reverse model of an MMI method, given as a name, a controlled model or a stock one."""
        if isinstance(model, str | Path):
            model = self._named_helper(model).to(self.device)
        if isinstance(model, SeqCtlModel):
            return model.prompter
        if not isinstance(model, PreTrainedModel):
            raise TypeError(f"An MMI model must be a name or a transformers model, not {model!r}.")
        if tokenizer is None and model.name_or_path not in ("", self.backbone.name_or_path):
            tokenizer = AutoTokenizer.from_pretrained(model.name_or_path, trust_remote_code=False)
        return prompter_for(model, tokenizer or self.tokenizer)

    def _named_helper(self, name: str | Path) -> "SeqCtlModel":
        if name not in self._helpers:
            self._helpers[name] = load_model(name, dtype=self.dtype)
        return self._helpers[name]

    def sharing_weights(self, tokenizer: PreTrainedTokenizerBase) -> Self:
        """This model with settings of its own."""
        check_tokenizer(self.backbone, tokenizer)
        other = copy.copy(self)
        other.tokenizer = tokenizer
        other.config, other.generation_config = copy.deepcopy((self.config, self.generation_config))
        return other

    def get_input_embeddings(self) -> torch.nn.Module:
        return self.backbone.get_input_embeddings()

    def get_output_embeddings(self) -> torch.nn.Module:
        return self.backbone.get_output_embeddings()

    def get_encoder(self, *args: Any, **kwargs: Any) -> torch.nn.Module:
        return self.backbone.get_encoder(*args, **kwargs)

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> torch.nn.Module:
        return self.backbone.resize_token_embeddings(*args, **kwargs)

    def added_weights(self) -> dict[str, torch.Tensor]:
        """The weights that a stock backbone does not have."""
        ours = self.config.lora is not None
        return {
            name: tensor
            for name, tensor in self.state_dict().items()
            if not name.startswith("backbone.") or (ours and ".lora_" in name)
        }

    def save_pretrained(
        self,
        save_directory: str | Path,
        is_main_process: bool = True,
        push_to_hub: bool = False,
        state_dict: dict[str, torch.Tensor] | None = None,
        **kwargs: Any,
    ) -> None:
        """Write the files listed in `checkpoint`. Other arguments go to the backbone's `save_pretrained`."""
        if push_to_hub:
            raise ValueError("save_pretrained(push_to_hub=True) is not supported; call model.push_to_hub(repo_id).")
        if not is_main_process:
            return
        folder, weights = Path(save_directory), state_dict or self.state_dict()
        if self.config.lora is None and any(".base_layer." in name for name in weights):
            raise ValueError("The model has peft layers of its own. Merge them (merge_and_unload) before saving.")
        if (base := self.config.base_model) is not None and Path(base).resolve() == folder.resolve():
            raise ValueError(f"{folder} holds the base model of this adapter; save the adapter somewhere else.")
        checkpoint.check_finite(weights)
        with whole_files(folder, checkpoint.OPTIONAL_FILES) as staged:
            self._write_files(staged, weights, **kwargs)
            if not shims.has_other_generate(folder):  # A function of the user's own stays.
                shims.add_custom_generate(staged)
        self.name_or_path = str(folder)
        self._saved = folder.resolve(), state_sample(weights)

    def _write_files(self, folder: Path, weights: dict[str, torch.Tensor], **kwargs: Any) -> None:
        if added := self.added_weights():
            save_file({name: weights[name].contiguous() for name in added}, folder / checkpoint.ADDED_WEIGHTS)
        if self.config.base_model is None or not torch.equal(self._base_sample(), self._first_base_sample):
            self.config.base_model = None
            stock = {
                name.removeprefix("backbone.").replace(".base_layer.", "."): tensor
                for name, tensor in weights.items()
                if name not in added
            }
            self.backbone.save_pretrained(folder / checkpoint.BACKBONE_FOLDER, state_dict=stock, **kwargs)
        self.tokenizer.save_pretrained(folder)
        self.generation_config.to_json_file(folder / "generation_config.json")
        self.config.architectures, self.config.dtype = [type(self).__name__], self.backbone.dtype
        is_ours = type(self).__module__.startswith("hf_seqctl.")  # Remote code could not import a user's subclass.
        self.config.auto_map = shims.add_auto_classes(folder, self) if is_ours else {}
        self.config.save_pretrained(folder)

    def save_portable(self, folder: Path, **kwargs: Any) -> list[str]:
        """Save a checkpoint that holds every local model it needs, and return the Hub ids of the others."""
        portable = self.sharing_weights(self.tokenizer)
        config, needed = portable.config, []
        if config.base_model is not None and not looks_like_id(config.base_model):
            config.base_model = None
        if (name := config.mmi_model) is not None and looks_like_id(name):
            needed.append(name)
        elif name is not None:
            if name not in self._helpers and not Path(name).is_dir():
                raise ValueError(f"The default mmi needs the model in {name}, and that folder is missing.")
            helper = self._named_helper(name)
            helper = helper.sharing_weights(helper.tokenizer)
            helper.set_generation_defaults(mmi=None)  # It only scores.
            needed += helper.save_portable(folder / checkpoint.MMI_FOLDER, **kwargs)
            config.rename_mmi_model(checkpoint.MMI_FOLDER)
        portable.save_pretrained(folder, **kwargs)
        return needed + ([config.base_model] if config.base_model else [])

    def push_to_hub(self, repo_id: str, **options: Any) -> CommitInfo:
        """Upload this model with a card. Takes the stock options, but the repository is private unless `private=False`.

        The README, training summary and scores in the model's folder are used while its weights are those saved there.
        """
        folder = None
        if self._saved and torch.equal(self._saved[1], state_sample(self.state_dict())):
            folder = self._saved[0]
        return push_model(self, repo_id, folder, **options)

    def _base_sample(self) -> torch.Tensor:
        """Values that show whether the base model's own weights have changed."""
        weights = (weight for name, weight in self.backbone.named_parameters() if ".lora_" not in name)
        return weights_sample(weights)

    def load_weights(self, folder: str | Path) -> None:
        """Replace the weights by those in a checkpoint of this model."""
        if self.config.base_model is None:
            saved = checkpoint.load_stock_model(Path(folder) / checkpoint.BACKBONE_FOLDER).state_dict()
            own = self.backbone.state_dict()
            self.backbone.load_state_dict({k: saved.get(k.replace(".base_layer.", "."), v) for k, v in own.items()})
        self._load_added_weights(Path(folder))

    def _load_added_weights(self, folder: Path) -> None:
        if added := self.added_weights():
            self.load_state_dict(checkpoint.read_added_weights(folder, added), strict=False)

    @classmethod
    def from_pretrained(cls, name: str | Path, config: SeqCtlConfig | None = None, **options: Any) -> Self:
        """Load one of our checkpoints. `options` (`dtype`, `device_map`, ...) apply to the backbone."""
        folder = checkpoint.local_folder(name, **checkpoint.hub_options(options))
        finish_writing(folder)
        config = config or cls.config_class.from_pretrained(folder)
        for key in ("revision", "subfolder", "adapter_kwargs", "_from_auto", "_commit_hash", "name_or_path"):
            options.pop(key, None)
        if options.get("dtype") in (None, "auto"):  # The precision it was saved in, which may not be the base's.
            options["dtype"] = config.dtype or "auto"
        if config.base_model is not None:
            backbone = checkpoint.load_stock_model(config.base_model, **options)
            backbone.requires_grad_(False)
        elif (folder / checkpoint.BACKBONE_FOLDER).is_dir():
            backbone = checkpoint.load_stock_model(folder / checkpoint.BACKBONE_FOLDER, **options)
        else:
            raise ValueError(f"The checkpoint is damaged: {name} names no base model and has no backbone folder.")
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=options.get("trust_remote_code", False))
        model = cls(config, backbone, tokenizer)
        model._load_added_weights(folder)
        model.generation_config = GenerationConfig.from_pretrained(folder)
        model.name_or_path = str(name)
        if config.mmi_model == checkpoint.MMI_FOLDER:
            config.rename_mmi_model(str(folder.absolute() / checkpoint.MMI_FOLDER))
        if Path(name).is_dir():
            model._saved = folder.resolve(), state_sample(model.state_dict())
        return model.eval()


def _arguments(inputs: Any, config: GenerationConfig | None, kwargs: dict[str, Any]) -> dict[str, Any]:
    return {"generation_config": config, **kwargs} | ({} if inputs is None else {"inputs": inputs})


#: The class for each of our configurations; `auto` fills it.
MODEL_CLASSES: dict[type, type[SeqCtlModel]] = {}


def load_model(name: str | Path, **options: Any) -> SeqCtlModel:
    """One of our checkpoints or a stock one, whichever `name` holds."""
    source = {"trust_remote_code": options.get("trust_remote_code", False), **checkpoint.hub_options(options)}
    finish_writing(Path(name))
    config = AutoConfig.from_pretrained(name, **source)
    if type(config) in MODEL_CLASSES:
        return MODEL_CLASSES[type(config)].from_pretrained(name, config=config, **options)
    backbone, tokenizer = checkpoint.load_stock_model(name, **options), AutoTokenizer.from_pretrained(name, **source)
    model = SeqCtlModel(SeqCtlConfig(), backbone, tokenizer)
    model.name_or_path = str(name)
    return model
