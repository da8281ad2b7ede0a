"""Made-up pictures and clips, and a tiny SigLIP folder made from a seed.

The model's weights are random, so pictures are near when their colours are, and its text side means nothing.
"""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from safetensors.numpy import save_file

from tests.tiny_encoder import byte_tokenizer
from tests.worlds import TOPICS, new_workspace
from warmfeed.demo.drawings import write_clip

WIDTH, SIDE, PATCH, TOKENS = 64, 32, 8, 12
COLOURS = dict(zip(TOPICS, ["#20a020", "#e02020", "#2040e0", "#e0d020", "#20d0d0", "#d020d0"], strict=True))


def scene(topic: str, seed: int, size=(96, 64)) -> Image.Image:
    """Grey shapes of its own on its topic's colour."""
    rng, picture = np.random.default_rng(seed), Image.new("RGB", (192, 128), COLOURS[topic])
    for x, y, radius, grey in rng.integers((0, 0, 8, 0), (192, 128, 22, 256), (9, 4)).tolist():
        ImageDraw.Draw(picture).circle((x, y), radius, (grey,) * 3)
    return picture.resize(size)


def cover(folder: Path, topic: str, seed: int, size=(96, 64)) -> str:
    scene(topic, seed, size).save(path := folder / f"{topic}-{seed}-{size[0]}.jpg")
    return str(path)


def clip(folder: Path, topic: str, seed: int, size=(96, 64)) -> str:
    """Four scenes of six frames each."""
    frames = (scene(topic, 10 * seed + number // 6 + 10**6, size) for number in range(24))
    return str(write_clip(folder / f"{topic}-{seed}-{size[0]}.mp4", frames))


def tiny_siglip(tmp_path_factory, seed: int = 0) -> Path:
    folder = tmp_path_factory.getbasetemp() / f"tiny-siglip-{seed}"
    if not folder.exists():
        folder.mkdir()
        tower, tokenizer = {"num_hidden_layers": 1, "num_attention_heads": 4}, byte_tokenizer()
        config = {"model_type": "siglip", "text_config": tower, "vision_config": tower}
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
        save_file(_weights(len(tokenizer["model"]["vocab"]), np.random.default_rng(seed)), folder / "model.safetensors")
    return folder


def seeing(folder: Path, tmp_path_factory, settings: str = "", text_model: Path | str = ""):
    return new_workspace(folder, settings, text_model, tiny_siglip(tmp_path_factory))


def _weights(vocabulary: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    def noise(scale: float, *shape: int) -> np.ndarray:
        return scale * rng.standard_normal(shape, np.float32)

    layer = [f"encoder.layers.0.self_attn.{part}_proj" for part in ("q", "k", "v", "out")]
    layer += ["encoder.layers.0.mlp.fc1", "encoder.layers.0.mlp.fc2"]
    norms = ["encoder.layers.0.layer_norm1", "encoder.layers.0.layer_norm2"]
    linear = [f"vision_model.{name}" for name in (*layer, "head.attention.out_proj", "head.mlp.fc1", "head.mlp.fc2")]
    linear += [f"text_model.{name}" for name in (*layer, "head")]
    normed = [f"vision_model.{name}" for name in (*norms, "post_layernorm", "head.layernorm")]
    normed += [f"text_model.{name}" for name in (*norms, "final_layer_norm")]
    return {
        **{f"{name}.weight": noise(0.08, WIDTH, WIDTH) for name in linear},
        **{f"{name}.weight": 1 + noise(0.1, WIDTH) for name in normed},
        **{
            f"{name}.bias": noise(0.02, WIDTH) for name in (*linear, *normed, "vision_model.embeddings.patch_embedding")
        },
        "vision_model.embeddings.patch_embedding.weight": noise(0.1, WIDTH, 3, PATCH, PATCH),
        "vision_model.embeddings.position_embedding.weight": noise(0.1, (SIDE // PATCH) ** 2, WIDTH),
        "vision_model.head.probe": noise(1, 1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": noise(0.1, 3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": noise(0.02, 3 * WIDTH),
        "text_model.embeddings.token_embedding.weight": noise(1, vocabulary, WIDTH).astype(np.float16),
        "text_model.embeddings.position_embedding.weight": noise(0.1, TOKENS, WIDTH),
    }
