"""Making a text model ready to run, once for each user: a folder with its graph, its tokenizer and its recipe."""

import json
import shutil
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from warmfeed.encoders.folders import made_once
from warmfeed.encoders.recipe import read_json, read_recipe
from warmfeed.encoders.sources import EXPORTS, WEIGHTS, Source, UnusableModelError

# Raise this with any change that alters the vectors: it names converted folders and keys cached vectors.
FORMAT = 1


def converted(source: Source, bare: bool = False) -> Path:
    """A `bare` model ends at its pooling."""
    return made_once(f"text/{source.revision}-{FORMAT}{'-bare' * bare}", partial(_convert, source, bare))


def _convert(source: Source, bare: bool, folder: Path) -> None:
    from warmfeed.encoders.bert import is_bert, write_bert
    from warmfeed.encoders.subwords import write_tokenizer

    # Small files come first, so that a model is refused before its weights are downloaded.
    config = read_json(source, "config.json")
    recipe = read_recipe(source, config, bare)
    tokenizer = source.fetch("tokenizer.json")
    if tokenizer is None:
        raise UnusableModelError("it has no tokenizer.json; save it again with sentence-transformers")
    write_tokenizer(tokenizer, folder)
    (folder / "recipe.json").write_text(json.dumps(asdict(recipe)))
    if is_bert(config) and (weights := source.fetch(WEIGHTS)):
        write_bert(config, weights, folder / "model.onnx")
    else:
        _copy_export(source, config, folder, f"no {WEIGHTS}" if is_bert(config) else None)


def _copy_export(source: Source, config: dict[str, Any], folder: Path, lack: str | None) -> None:
    """Take the ONNX file that the model ships, as it is: not every architecture survives int8."""
    import onnx

    for name in EXPORTS:
        if export := source.fetch(name):
            break
    else:
        lack = lack or f"an architecture ({config.get('model_type')}) that is not converted here"
        raise UnusableModelError(
            f"it has {lack}, and no {EXPORTS[0]}. Export one into a folder with sentence-transformers: "
            'SentenceTransformer(MODEL, backend="onnx").save_pretrained(FOLDER)'
        )
    shutil.copyfile(export, folder / "model.onnx")
    tensors = onnx.load(export, load_external_data=False).graph.initializer
    for location in {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}:
        data = source.fetch(name.replace("model.onnx", location)) if Path(location).name == location else None
        if data is None:
            raise UnusableModelError(f"{name} keeps weights in {location}, which is not beside it")
        shutil.copyfile(data, folder / location)
