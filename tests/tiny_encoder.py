"""A tiny sentence-transformers folder made from a seed, for tests that need an encoder and no download.

Its tokenizer is byte-level BPE with merges for every run of up to three lower-case letters and for every character of
the Indic and Chinese blocks, so that any script tokenises and few tokens are shared by chance. Its one layer is weak
beside its word vectors, which makes a text's vector close to the mean of its tokens' random vectors: texts are near
when they share words.
"""

import json
from itertools import product
from pathlib import Path
from string import ascii_lowercase

import numpy as np
from safetensors.numpy import save_file

DIM = 128
MAX_TOKENS = 128
_SPECIAL = ["[CLS]", "[SEP]"]


def make_tiny_encoder(folder: Path, seed: int = 0) -> Path:
    """Write the model into `folder` and return it."""
    tokenizer = byte_tokenizer()
    config = {
        "model_type": "bert",
        "architectures": ["BertModel"],
        "vocab_size": len(tokenizer["model"]["vocab"]),
        "hidden_size": DIM,
        "intermediate_size": DIM,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "max_position_embeddings": MAX_TOKENS,
        "type_vocab_size": 2,
        "hidden_act": "gelu",
        "layer_norm_eps": 1.0,
    }
    files = {
        "config.json": config,
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[SEP]"},
        "sentence_bert_config.json": {"max_seq_length": MAX_TOKENS, "do_lower_case": False},
        "1_Pooling/config.json": {"word_embedding_dimension": DIM, "pooling_mode_mean_tokens": True},
        "modules.json": [
            {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"},
            {"idx": 1, "name": "1", "path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
        ],
    }
    (folder / "1_Pooling").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    save_file(_weights(config["vocab_size"], np.random.default_rng(seed)), folder / "model.safetensors")
    return folder


def byte_tokenizer() -> dict:
    # Byte-level BPE spells each byte as a printable character.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    spelling = {byte: chr(byte) for byte in printable}
    spelling |= {byte: chr(256 + i) for i, byte in enumerate(byte for byte in range(256) if byte not in printable)}
    pairs = list(product(ascii_lowercase, repeat=2))
    triples = [(a + b, c) for a, b in pairs for c in ascii_lowercase]
    codes = [*range(0x370, 0xE80), *range(0x3040, 0x3100), *range(0x4E00, 0xA000)]
    characters = ["".join(spelling[byte] for byte in chr(code).encode()) for code in codes]
    starts = dict.fromkeys((character[0], character[1]) for character in characters)
    merges = [*triples, *pairs, *starts, *((character[:2], character[2]) for character in characters if character[2:])]
    tokens = [*_SPECIAL, *spelling.values(), *(left + right for left, right in merges)]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Whitespace"}, byte_level]},
        "model": {"type": "BPE", "vocab": {token: i for i, token in enumerate(tokens)}, "merges": merges},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 0], "sep": ["[SEP]", 1]},
    }


def _weights(vocabulary: int, random: np.random.Generator) -> dict[str, np.ndarray]:
    def noise(scale: float, *shape: int) -> np.ndarray:
        return (random.random(shape, np.float32) - 0.5) * (scale * 12**0.5)

    # The large epsilon in the config keeps the layer norms from inflating tokens that should count for little:
    # the markers around every text, and the single letters that unrelated words share.
    words = noise(1, vocabulary, DIM)
    words[: len(_SPECIAL)] *= 0.01
    words[len(_SPECIAL) + ord("a") - 33 :][:26] *= 0.1
    weights = {
        "embeddings.word_embeddings.weight": words.astype(np.float16),
        "embeddings.position_embeddings.weight": noise(0.01, MAX_TOKENS, DIM),
        "embeddings.token_type_embeddings.weight": noise(0.01, 2, DIM),
    }
    layer = "encoder.layer.0"
    attention = [f"attention.{name}" for name in ("self.query", "self.key", "self.value", "output.dense")]
    for name in [*attention, "intermediate.dense", "output.dense"]:
        weights[f"{layer}.{name}.weight"] = noise(0.02, DIM, DIM)
        weights[f"{layer}.{name}.bias"] = noise(0.002, DIM)
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        weights[f"{name}.LayerNorm.weight"] = 1 + noise(0.05, DIM)
        weights[f"{name}.LayerNorm.bias"] = noise(0.002, DIM)
    return weights
