"""Making a Whisper checkpoint ready to run, once for each user: an int8 CTranslate2 model and its tokenizer."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from warmfeed.encoders.checkpoint import Checkpoint
from warmfeed.encoders.folders import made_once
from warmfeed.encoders.recipe import read_json
from warmfeed.encoders.sources import WEIGHTS, Source, UnusableModelError, required

# Raise this with any change that alters the converted files: it names their folders.
FORMAT = 1


def converted_whisper(source: Source) -> Path:
    return made_once(f"speech/{source.revision}-{FORMAT}", partial(_convert, source))


def _convert(source: Source, folder: Path) -> None:
    from ctranslate2.specs import WhisperSpec

    # Small files come first, so that a model is refused before its weights are downloaded.
    config = read_json(source, "config.json")
    if config.get("model_type") != "whisper":
        raise UnusableModelError(f"its architecture ({config.get('model_type')}) is not Whisper")
    required(source, "generation_config.json")
    shutil.copyfile(required(source, "tokenizer.json"), folder / "tokenizer.json")

    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    generation = read_json(source, "generation_config.json")
    spec.config.suppress_ids = generation.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = generation.get("begin_suppress_tokens") or []
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.register_vocabulary(_vocabulary(read_json(source, "tokenizer.json"), config["vocab_size"]))
    _fill(spec, Checkpoint(required(source, WEIGHTS)))
    spec.validate()
    spec.optimize("int8")
    spec.save(str(folder))


def _vocabulary(tokenizer: dict[str, Any], size: int) -> list[str]:
    tokens = {index: token for token, index in tokenizer["model"]["vocab"].items()}
    tokens |= {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    # Older tokenizers leave out the timestamps, which come last and are never decoded here.
    return [tokens.get(index, f"<|{index}|>") for index in range(size)]


def _fill(spec: Any, weights: Checkpoint) -> None:
    def norm(target: Any, name: str) -> None:
        target.gamma, target.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def linear(target: Any, *names: str) -> None:
        """Projections of one input are stacked into one. That of the keys has no bias."""
        matrices = [weights[f"{name}.weight"] for name in names]
        biases = [
            np.zeros(len(matrix), np.float32) if name.endswith("k_proj") else weights[f"{name}.bias"]
            for name, matrix in zip(names, matrices, strict=True)
        ]
        target.weight, target.bias = np.concatenate(matrices), np.concatenate(biases)

    def attention(target: Any, name: str, *stacks: str) -> None:
        norm(target.layer_norm, f"{name}_layer_norm")
        for projection, parts in zip(target.linear, (*stacks, "out"), strict=True):
            linear(projection, *(f"{name}.{part}_proj" for part in parts.split()))

    for half, name in ((spec.encoder, "model.encoder"), (spec.decoder, "model.decoder")):
        half.position_encodings.encodings = weights[f"{name}.embed_positions.weight"]
        norm(half.layer_norm, f"{name}.layer_norm")
        for index, layer in enumerate(half.layer):
            block = f"{name}.layers.{index}"
            attention(layer.self_attention, f"{block}.self_attn", "q k v")
            if half is spec.decoder:
                attention(layer.attention, f"{block}.encoder_attn", "q", "k v")
            norm(layer.ffn.layer_norm, f"{block}.final_layer_norm")
            linear(layer.ffn.linear_0, f"{block}.fc1")
            linear(layer.ffn.linear_1, f"{block}.fc2")
    linear(spec.encoder.conv1, "model.encoder.conv1")
    linear(spec.encoder.conv2, "model.encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights["model.decoder.embed_tokens.weight"]
