"""Translation by a model of the T5 family, such as MADLAD-400, converted once to int8 for CTranslate2."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from warmfeed.data.errors import InputError, ModelError, installing
from warmfeed.encoders.checkpoint import Checkpoint
from warmfeed.encoders.folders import made_once
from warmfeed.encoders.recipe import read_json
from warmfeed.encoders.sources import WEIGHTS, Source, UnusableModelError, explained, open_source

FORMAT = 1
MOST_TOKENS = 128


class Translator:
    """`prompt` comes before each text, and may hold {from_name}, {to_name}, {from_code} and {to_code}."""

    def __init__(self, model: str, prompt: str, threads: int) -> None:
        if not find_spec("ctranslate2"):
            raise ModelError(f"Translation needs CTranslate2: {installing('translation')}")
        self._model, self._prompt, self._threads = model, prompt, threads

    def __call__(self, texts: Sequence[str], source: str, target: str) -> list[str]:
        import langcodes

        names = {"from_code": source, "to_code": target}
        names |= {"from_name": langcodes.get(source).display_name(), "to_name": langcodes.get(target).display_name()}
        try:
            prompt = self._prompt.format(**names)
        except (KeyError, IndexError, ValueError, AttributeError):
            raise InputError(f"signals.translation_prompt may hold only {{{'}, {'.join(names)}}}.") from None
        with explained("translation", self._model, "translation_model"):
            tokenizer, translator = self._loaded
            pieces = [
                [*tokenizer.tokenize(prompt + text, add_special_tokens=False)[:MOST_TOKENS], "</s>"] for text in texts
            ]
            found = translator.translate_batch(pieces, max_batch_size=32, beam_size=1, max_decoding_length=MOST_TOKENS)
        return ["".join(result.hypotheses[0]).replace("▁", " ").strip() for result in found]

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import ctranslate2
        from tokenizers import Tokenizer

        source = open_source(self._model)
        folder = made_once(f"translation/{source.revision}-{FORMAT}", partial(_convert, source))
        translator = ctranslate2.Translator(str(folder), intra_threads=self._threads)
        return Tokenizer.from_file(folder / "tokenizer.json").compile(), translator


def _convert(source: Source, folder: Path) -> None:
    from ctranslate2.specs import Activation, TransformerSpec

    config = read_json(source, "config.json")
    if config.get("model_type") not in ("t5", "mt5"):
        raise UnusableModelError(f"its architecture ({config.get('model_type')}) is not T5")
    if not ((tokenizer := source.fetch("tokenizer.json")) and (weights := source.fetch(WEIGHTS))):
        raise UnusableModelError(f"it needs tokenizer.json and one {WEIGHTS}")
    shutil.copyfile(tokenizer, folder / "tokenizer.json")
    gated = "gated" in config.get("feed_forward_proj", "")
    spec = TransformerSpec.from_config(
        (config["num_layers"], config.get("num_decoder_layers") or config["num_layers"]),
        config["num_heads"],
        activation=Activation.GELUTanh if gated else Activation.RELU,
        ffn_glu=gated,
        relative_attention_bias=True,
        rms_norm=True,
    )
    pieces = [piece for piece, _ in read_json(source, "tokenizer.json")["model"]["vocab"]]
    pieces += [f"<unused {number}>" for number in range(len(pieces), config["vocab_size"])]
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.decoder_start_token = spec.config.bos_token = pieces[config["decoder_start_token_id"]]
    _fill(spec, Checkpoint(weights), config, gated)
    spec.validate()
    spec.optimize("int8")
    spec.save(str(folder))


def _fill(spec: Any, weights: Checkpoint, config: dict[str, Any], gated: bool) -> None:
    def attention(target: Any, layer: str, kind: str, *stacks: str) -> None:
        target.layer_norm.gamma, target.queries_scale = weights[f"{layer}.layer_norm.weight"], 1.0
        for projection, parts in zip(target.linear, (*stacks, "o"), strict=True):
            projection.weight = np.concatenate([weights[f"{layer}.{kind}.{part}.weight"] for part in parts])

    shared = weights["shared.weight" if "shared.weight" in weights else "decoder.embed_tokens.weight"]
    for half, name in ((spec.encoder, "encoder"), (spec.decoder, "decoder")):
        half.scale_embeddings, half.layer_norm.gamma = False, weights[f"{name}.final_layer_norm.weight"]
        (half.embeddings[0] if half is spec.encoder else half.embeddings).weight = shared
        for index, layer in enumerate(half.layer):
            block = f"{name}.block.{index}.layer"
            attention(own := layer.self_attention, f"{block}.0", "SelfAttention", "qkv")
            own.relative_attention_bias = weights[
                f"{name}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
            ]
            own.relative_attention_max_distance = np.int32(config.get("relative_attention_max_distance", 128))
            if half is spec.decoder:
                attention(layer.attention, f"{block}.1", "EncDecAttention", "q", "kv")
            last = f"{block}.{1 + (half is spec.decoder)}"
            layer.ffn.layer_norm.gamma = weights[f"{last}.layer_norm.weight"]
            widening = {"linear_0": "wi_0", "linear_0_noact": "wi_1"} if gated else {"linear_0": "wi"}
            for ours, theirs in (widening | {"linear_1": "wo"}).items():
                getattr(layer.ffn, ours).weight = weights[f"{last}.DenseReluDense.{theirs}.weight"]
    tied = config.get("tie_word_embeddings", True)
    spec.decoder.projection.weight = shared if tied else weights["lm_head.weight"]
    if tied:
        spec.decoder.scale_outputs = config["d_model"] ** -0.5
