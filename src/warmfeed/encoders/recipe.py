"""The steps around a transformer that turn it into a text encoder, read from a sentence-transformers folder."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from warmfeed.encoders.sources import Source, UnusableModelError

# Each takes [batch, tokens, hidden] with no padding and gives [batch, hidden]. Keyed in the order of concatenation.
_POOLINGS = {
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
    "mean": lambda states: states.mean(axis=1),
    "mean_sqrt_len_tokens": lambda states: states.sum(axis=1) / states.shape[1] ** 0.5,
    "weightedmean": lambda states: np.average(states, axis=1, weights=np.arange(1, states.shape[1] + 1)),
    "lasttoken": lambda states: states[:, -1],
}
_OLD_POOLING_FLAGS = (
    "cls_token",
    "max_tokens",
    "mean_tokens",
    "mean_sqrt_len_tokens",
    "weightedmean_tokens",
    "lasttoken",
)
_COUNTS_POSITIONS_FROM_PADDING = ("roberta", "xlm-roberta", "camembert", "mpnet")


@dataclass(frozen=True)
class Recipe:
    """How text is prepared for the transformer, and how its output becomes one vector."""

    max_tokens: int
    lowercase: bool
    prompt: str
    pooling: list[str]

    def pool(self, states: np.ndarray) -> np.ndarray:
        """Unit vectors [batch, dim] of token states [batch, tokens, hidden]."""
        pooled = np.concatenate([_POOLINGS[mode](states) for mode in self.pooling], axis=1).astype(np.float32)
        return pooled / np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)


def read_json(source: Source, name: str) -> Any:
    """One of the model's settings files, or an empty mapping if it has none."""
    path = source.fetch(name)
    try:
        return json.loads(path.read_bytes()) if path else {}
    except ValueError as error:
        raise UnusableModelError(f"its {name} is not valid JSON ({error})") from error


def first_position(config: dict[str, Any]) -> int:
    """The row of the position table that the first token uses."""
    return config.get("pad_token_id", 1) + 1 if config.get("model_type") in _COUNTS_POSITIONS_FROM_PADDING else 0


def read_recipe(source: Source, config: dict[str, Any], bare: bool = False) -> Recipe:
    """The recipe of a model. A bare transformer gets mean pooling, as sentence-transformers gives it."""
    pooling = _read_pooling(source, bare)
    modes = pooling.get("pooling_mode") or [
        mode for mode, flag in zip(_POOLINGS, _OLD_POOLING_FLAGS, strict=True) if pooling.get(f"pooling_mode_{flag}")
    ]
    modes = [modes] if isinstance(modes, str) else modes or ["mean"]
    if unknown := [mode for mode in modes if mode not in _POOLINGS]:
        raise UnusableModelError(f"its pooling mode {unknown[0]!r} is not implemented")

    general = read_json(source, "config_sentence_transformers.json")
    prompt = (general.get("prompts") or {}).get(general.get("default_prompt_name")) or ""
    if prompt and not pooling.get("include_prompt", True):
        raise UnusableModelError("it leaves its prompt out of pooling, which is not implemented")
    if general.get("truncate_dim"):
        raise UnusableModelError("it sets truncate_dim, which is not implemented")

    settings = read_json(source, "sentence_bert_config.json")
    wanted = settings.get("max_seq_length") or read_json(source, "tokenizer_config.json").get("model_max_length")
    positions = config.get("max_position_embeddings", 512) - first_position(config)
    return Recipe(int(min(wanted or positions, positions)), bool(settings.get("do_lower_case")), prompt, modes)


def _read_pooling(source: Source, bare: bool) -> dict[str, Any]:
    modules = read_json(source, "modules.json")
    if not modules:
        return {}
    kinds = [module["type"].removeprefix("sentence_transformers.") for module in modules]
    # The library has moved its classes between packages, so only their names are compared; others' code never passes.
    kinds = [
        kind if kind == module["type"] else kind.rpartition(".")[2] for kind, module in zip(kinds, modules, strict=True)
    ]
    if (kinds[:2] if bare else kinds) not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise UnusableModelError(
            f"its modules are {', '.join(kinds)}; only Transformer, Pooling and an optional Normalize are implemented"
        )
    if modules[0].get("path"):
        raise UnusableModelError("its transformer is in a subfolder; save it again with sentence-transformers")
    name = f"{modules[1]['path']}/config.json"
    if not (pooling := read_json(source, name)):
        raise UnusableModelError(f"it has no {name}")
    return pooling
