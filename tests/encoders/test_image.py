import json
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional

from tests.pictures import PATCH, SIDE, TOKENS, WIDTH, scene, tiny_siglip
from warmfeed import ModelError
from warmfeed.encoders.image import ImageEncoder
from warmfeed.encoders.subwords import Subwords

PICTURES = [np.asarray(scene(topic, 1, (SIDE, SIDE))) for topic in ("music", "travel", "cooking")]


class Reference:
    """A tower from PyTorch's own layers, in float32."""

    def __init__(self, folder, side):
        held = safetensors.torch.load_file(folder / "model.safetensors")
        self.weights = {name.removeprefix(f"{side}_model."): t.float() for name, t in held.items() if side in name}

    def pair(self, name):
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def normed(self, states, name):
        return functional.layer_norm(states, [WIDTH], *self.pair(name), 1e-6)

    def fed(self, states, name):
        wide = functional.gelu(functional.linear(states, *self.pair(f"{name}.fc1")), approximate="tanh")
        return functional.linear(wide, *self.pair(f"{name}.fc2"))

    def attended(self, queries, states, weight, bias, name):
        attention = nn.MultiheadAttention(WIDTH, 4)
        tensors = weight, bias, *self.pair(f"{name}.out_proj")
        attention.load_state_dict(dict(zip(attention.state_dict(), tensors, strict=True)))
        return attention(queries, states, states)[0].detach()

    def encoded(self, states):
        layer, states = "encoder.layers.0", states + self.weights["embeddings.position_embedding.weight"]
        parts = zip(*(self.pair(f"{layer}.self_attn.{part}_proj") for part in "qkv"), strict=True)
        normed = self.normed(states, f"{layer}.layer_norm1")
        states = states + self.attended(normed, normed, *map(torch.cat, parts), f"{layer}.self_attn")
        return states + self.fed(self.normed(states, f"{layer}.layer_norm2"), f"{layer}.mlp")


def cosine(ours, theirs):
    return float(ours @ functional.normalize(theirs.flatten(), dim=0).numpy())


def test_pictures_get_the_vectors_of_the_float_model(tmp_path_factory):
    tower = Reference(folder := tiny_siglip(tmp_path_factory), "vision")
    for picture, ours in zip(PICTURES, ImageEncoder(str(folder)).encode(PICTURES), strict=True):
        pixels = torch.tensor(picture).permute(2, 0, 1) / 127.5 - 1
        patches = functional.conv2d(pixels, *tower.pair("embeddings.patch_embedding"), stride=PATCH).flatten(1).T
        states = tower.normed(tower.encoded(patches), "post_layernorm")
        joined = (tower.weights[f"head.attention.in_proj_{part}"] for part in ("weight", "bias"))
        pooled = tower.attended(tower.weights["head.probe"][0], states, *joined, "head.attention")
        assert cosine(ours, pooled + tower.fed(tower.normed(pooled, "head.layernorm"), "head.mlp")) > 0.998


def test_texts_get_the_vectors_of_the_float_model_whatever_their_case(tmp_path_factory):
    tower = Reference(folder := tiny_siglip(tmp_path_factory), "text")
    (ids,) = Subwords(folder, TOKENS).encode(["red kite"])
    states = tower.encoded(tower.weights["embeddings.token_embedding.weight"][ids + [0] * (TOKENS - len(ids))])
    theirs = functional.linear(tower.normed(states[-1], "final_layer_norm"), *tower.pair("head"))
    assert cosine(ImageEncoder(str(folder)).texts(["Red KITE"])[0], theirs) > 0.998


def test_a_picture_and_a_name_are_encoded_once(tmp_path, tmp_path_factory, monkeypatch):
    first, second = (ImageEncoder(str(tiny_siglip(tmp_path_factory)), tmp_path) for _ in range(2))
    vectors, names = first.encode(PICTURES), first.names(["kite", "harbour"])
    monkeypatch.setattr("warmfeed.encoders.image.open_session", None)
    assert np.array_equal(second.encode([PICTURES[2].copy(), PICTURES[0], PICTURES[2]]), vectors[[2, 0, 2]])
    assert np.array_equal(second.names(["Harbour"]), names[1:])
    second.trim(1)
    assert np.array_equal(second.encode(PICTURES[2:]), vectors[2:])
    with pytest.raises(ModelError):
        second.encode(PICTURES[:1])


def test_a_model_of_another_kind_is_refused_with_the_setting(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(ModelError, match=r"neither a SigLIP.*image_model"):
        ImageEncoder(str(tmp_path)).encode(PICTURES)


@pytest.fixture
def timm(monkeypatch):
    """timm imports torchvision for its data loaders, which are not used, and not every build of PyTorch has one."""
    for name in ("", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".models", ".datasets"):
        monkeypatch.setitem(sys.modules, f"torchvision{name}", MagicMock())
    for name in ("RandomErasing", "ToTensor", "InterpolationMode"):
        setattr(sys.modules["torchvision.transforms"], name, MagicMock())
    sys.modules["torchvision.ops.misc"].FrozenBatchNorm2d = type("Frozen", (nn.Module,), {})
    return pytest.importorskip("timm")


def test_a_timm_backbone_gives_its_pooled_features_and_reads_no_names(tmp_path, timm):
    network, colours = timm.create_model("resnet10t", num_classes=3).eval(), {"mean": [0.4] * 3, "std": [0.2] * 3}
    config = {
        "architecture": "resnet10t",
        "num_classes": 3,
        "pretrained_cfg": colours | {"input_size": [3, SIDE, SIDE]},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(network.state_dict(), tmp_path / "model.safetensors")
    encoder, pixels = ImageEncoder(str(tmp_path)), (torch.tensor(PICTURES[0]).permute(2, 0, 1)[None] / 255 - 0.4) / 0.2
    theirs = network.forward_head(network.forward_features(pixels), pre_logits=True).detach()
    assert cosine(encoder.encode(PICTURES)[0], theirs) > 0.9999
    assert not encoder.reads_names
