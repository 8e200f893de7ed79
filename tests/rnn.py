"""Tiny recurrent models, one for each part."""

import torch

import hf_seqctl
from hf_seqctl.models.rnn.vocabulary import train_tokenizer

TEXTS = ["the cat saw the dog . a dog ran", "a bird sang . the cat ran away . the end", "the dog"]
SOURCES = ["the cat saw Zürich . a dog ran to Zürich", "Okonkwo sang", "a bird . the dog . Ann saw the end"]
TARGETS = ["Zürich ran", "the Quux Okonkwo sang away", "a"]
ADDITIVE = {"attention": "additive", "encoder_merge": "concat"}
PARTS = {
    "dot": {},
    "deep_gru": {"cell": "gru", "num_layers": 2},
    "no_attention": {"attention": "none", "num_layers": 2},
    "additive": {"cell": "gru", **ADDITIVE},
    "lenemb": {"length_method": "lenemb", "pointer": "generator"},
    "leninit": {"length_method": "leninit"},
    "shortlist": {"shortlist_size": 9},
    "features": {"features": ["pos", "ner", "tf", "idf"], "tagger": None},
    "switch": {"pointer": "switch", "shortlist_size": 9, **ADDITIVE},
    "generator": {"pointer": "generator", **ADDITIVE},
    "coverage": {"coverage": True, "pointer": "generator", **ADDITIVE},
    "temporal": {"temporal_attention": True, **ADDITIVE},
    "hierarchical": {"hierarchical": True, **ADDITIVE},
    "refinement": {"refinement": True, "pointer": "generator"},
}


def tagged(text):
    words = text.split()
    return hf_seqctl.TaggedText(
        text, pos=["N" if len(word) > 3 else "X" for word in words], ner=["P" * word.istitle() or "O" for word in words]
    )


def model(scramble=True, kind="word", **options):
    """A controlled model. `scramble` makes every part matter, though some start at zero."""
    torch.manual_seed(0)
    tags = {"pos": "NX", "ner": "PO"} if "pos" in options.get("features", ()) else None
    tokenizer, layout = train_tokenizer(TEXTS, TEXTS, kind, 300, tags=tags)
    config = hf_seqctl.RnnSeq2SeqConfig(**{"embedding_size": 12, "hidden_size": 16} | layout | options)
    backbone = hf_seqctl.RnnSeq2SeqForConditionalGeneration(config)
    backbone.read_tokenizer(tokenizer)
    if "idf" in config.features:
        backbone.encoder.features.count_documents(tokenizer(TEXTS)["input_ids"])
    for weight in backbone.parameters() if scramble else ():
        torch.nn.init.normal_(weight, std=0.5)
    return hf_seqctl.control(backbone.eval(), tokenizer)


def inputs(model, sources=SOURCES):
    return model.prompter.source_batch(model.prompter.source_ids([tagged(text) for text in sources]))


def pairs(model, sources=SOURCES, targets=TARGETS):
    prompter = model.prompter
    return prompter.pair_batch(prompter.source_ids([tagged(text) for text in sources]), prompter.target_ids(targets))


def texts(model, ids):
    return model.tokenizer.batch_decode(ids, skip_special_tokens=True)
