"""Tiny tokenizers of each family and tiny random models, built without a download."""

from functools import cache

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

CORPUS = [
    "The tide rises and the tide falls. The moon pulls the sea, doesn't it?",
    "Café prices rise in Zürich; the mayor's plan (a naïve one) fails!",
    "東京で桜が咲いた。日本語のニュース 😀 🎉 a\u00a0b c\u3000d",
    "Storm hits the coast\nRescue teams arrive 'at once' , they 've said .",
]
SPECIALS = ["<pad>", "</s>", "<unk>", "<s>"]
FAMILIES = ["metaspace", "byte_level", "wordpiece", "byte_fallback"]
#: The last two take the slower paths: one tidies spaces across tokens, and one has a decoder that we do not model.
ALL_FAMILIES = [*FAMILIES, "tidied", "unknown"]
ARCHITECTURES = ["t5", "bart", "gpt2", "llama"]


def _trained(model, pre_tokenizer, decoder, trainer):
    backend = Tokenizer(model)
    backend.pre_tokenizer, backend.decoder = pre_tokenizer, decoder
    backend.train_from_iterator(CORPUS * 3, trainer)
    return backend


def _bpe_trainer(size, **options):
    return trainers.BpeTrainer(vocab_size=size, special_tokens=SPECIALS, show_progress=False, **options)


def _backend(family):
    if family in ("byte_level", "unknown"):
        decoder = decoders.ByteLevel()
        if family == "unknown":
            decoder = decoders.Sequence([decoder, decoders.Replace("e ", "e--"), decoders.Replace("th", "")])
        trainer = _bpe_trainer(380, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
        return _trained(models.BPE(), pre_tokenizers.ByteLevel(add_prefix_space=False), decoder, trainer)
    pieces = sorted(
        _trained(models.BPE(), pre_tokenizers.Metaspace(), None, _bpe_trainer(170)).get_vocab().keys() - SPECIALS
    )
    if family == "wordpiece":
        tokens = {piece[1:] if piece.startswith("▁") else "##" + piece for piece in pieces} - {""} | set(".,?!'")
        backend = Tokenizer(
            models.WordPiece({t: i for i, t in enumerate(SPECIALS + sorted(tokens))}, unk_token="<unk>")
        )
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
        return backend
    decoder = decoders.Metaspace()
    if family == "byte_fallback":
        pieces = [f"<0x{byte:02X}>" for byte in range(256)] + [piece for piece in pieces if max(piece) <= "▁"]
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
        decoder = decoders.Sequence(steps)
    vocabulary = [(token, -1.0) for token in SPECIALS + pieces]
    backend = Tokenizer(models.Unigram(vocabulary, unk_id=2, byte_fallback=family == "byte_fallback"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoder
    return backend


def wrap(backend, **options):
    names = dict(zip(("pad_token", "eos_token", "unk_token", "bos_token"), SPECIALS, strict=True))
    return hf.TokenizersBackend(tokenizer_object=backend, **names, **options)


@cache
def tokenizer(family="metaspace"):
    return wrap(_backend(family), clean_up_tokenization_spaces=family == "tidied")


def word_tokenizer(words):
    """A tokenizer whose pieces are exactly `words`, with "▁" for a space, from id 4 on."""
    backend = Tokenizer(models.Unigram([(token, -1.0) for token in [*SPECIALS, *words]], unk_id=2))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    return wrap(backend)


def model(architecture, tok, seed=0, width=32, eos_bias=0.0, **options):
    """A random model with peaked predictions. `eos_bias` makes it end sooner."""
    torch.manual_seed(seed)
    ids = dict(vocab_size=len(tok), pad_token_id=0, eos_token_id=1, bos_token_id=3, tie_word_embeddings=False) | options
    if architecture in ("t5", "mt5"):
        config = hf.AutoConfig.for_model(
            architecture,
            d_model=width,
            d_kv=8,
            d_ff=width,
            num_layers=2,
            num_heads=2,
            decoder_start_token_id=0,
            feed_forward_proj="gated-gelu",
            **ids,
        )
    elif architecture in ("bart", "mbart", "marian", "pegasus"):
        sizes = {
            f"{side}_{name}": size
            for side in ("encoder", "decoder")
            for name, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", width))
        }
        config = hf.AutoConfig.for_model(
            architecture,
            d_model=width,
            init_std=0.3,
            max_position_embeddings=128,
            decoder_start_token_id=1,
            forced_eos_token_id=None,
            **sizes,
            **ids,
        )
    elif architecture == "gpt2":
        config = hf.GPT2Config(n_embd=width, n_layer=2, n_head=2, n_positions=128, initializer_range=0.3, **ids)
    else:
        config = hf.AutoConfig.for_model(
            architecture,
            hidden_size=width,
            intermediate_size=width,
            num_hidden_layers=2,
            num_attention_heads=2,
            num_key_value_heads=1,
            initializer_range=0.3,
            **ids,
        )
    built = (hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM).from_config(config)
    if architecture == "t5":
        built.lm_head.weight = torch.nn.Parameter(torch.randn_like(built.lm_head.weight) * 0.3)
        built.config.scale_decoder_outputs = False
    if eos_bias:
        head = built.get_output_embeddings()
        head.bias = torch.nn.Parameter(torch.zeros(head.out_features).index_fill_(0, torch.tensor(1), eos_bias))
    return built.eval()


def encode(stock, tok, texts=("The tide rises", "Storm hits the coast and the sea", "the moon")):
    side = "right" if stock.config.is_encoder_decoder else "left"
    return dict(tok(list(texts), padding=True, padding_side=side, return_tensors="pt", return_token_type_ids=False))


def prompt_length(stock, inputs):
    return 1 if stock.config.is_encoder_decoder else inputs["input_ids"].shape[1]


def texts(stock, tok, inputs, output):
    return tok.batch_decode(output[:, prompt_length(stock, inputs) :], skip_special_tokens=True)


def log_probs(stock, source, written):
    """[len(written) + 1, vocabulary], from one uncached pass of the stock model over unpadded id lists."""
    with torch.no_grad():
        if stock.config.is_encoder_decoder:
            decoder_ids = torch.tensor([[stock.generation_config.decoder_start_token_id, *written]])
            logits = stock(input_ids=torch.tensor([source]), decoder_input_ids=decoder_ids).logits[0]
        else:
            logits = stock(input_ids=torch.tensor([source + written])).logits[0, len(source) - 1 :]
    return logits.log_softmax(dim=1)


def log_prob(stock, source, written):
    return float(log_probs(stock, source, written[:-1])[range(len(written)), written].sum())


def until_eos(ids):
    ids = ids.tolist()
    return ids[: ids.index(1) + 1] if 1 in ids else ids


MODES = {
    "greedy": {},
    "sample": {"do_sample": True},
    "beam": {"num_beams": 3},
    "beam_sample": {"num_beams": 3, "do_sample": True},
}
