"""Text encoding beside sentence-transformers: the same titles and cores, one after the other.

    python benchmarks/encoding.py items.parquet --peer-python PEERS/bin/python

Prints one JSON object. Rates are titles a second of wall-clock time, with the model loaded and no cache.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from warmfeed.encoders.text import TextEncoder

DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_WARM_UP = 16

# Runs in the peer's interpreter, which need not have Warmfeed.
_PEER = f"""
import json, sys, time
from pathlib import Path
import numpy, torch
from sentence_transformers import SentenceTransformer

folder, name, threads = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
torch.set_num_threads(threads)
titles = json.loads((folder / "titles.json").read_bytes())
model = SentenceTransformer(name, device="cpu")
model.encode(titles[:{_WARM_UP}])
wall, cpu = time.perf_counter(), time.process_time()
vectors = model.encode(titles, normalize_embeddings=True)
(folder / "seconds.json").write_text(json.dumps([time.perf_counter() - wall, time.process_time() - cpu]))
numpy.save(folder / "vectors.npy", vectors)
"""


def compare(
    items: Path, peer_python: Path, model: str = DEFAULT_MODEL, limit: int | None = 2000, threads: int = 1
) -> dict[str, Any]:
    """Both rates, their ratio and the agreement of the vectors, on `limit` titles drawn from a Parquet file."""
    # Distinct titles only: we encode a repeat once, and the peer would be charged for each.
    column = pl.read_parquet(items, columns=["title"])["title"].str.strip_chars().drop_nulls()
    column = column.filter(column != "").unique(maintain_order=True)
    titles = column.sample(min(limit or len(column), len(column)), seed=0).to_list()
    if not titles:
        raise ValueError(f"{items} has no titles")

    encoder = TextEncoder(model, threads=threads)
    encoder.encode(titles[:_WARM_UP])
    wall, cpu = time.perf_counter(), time.process_time()
    ours = encoder.encode(titles)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu

    theirs, peer_wall, peer_cpu = _run_peer(peer_python, model, titles, threads)
    cosines = (ours * theirs).sum(axis=1)
    return {
        "model": model,
        "titles": len(titles),
        "threads": threads,
        "warmfeed_titles_per_second": round(len(titles) / wall, 1),
        "peer_titles_per_second": round(len(titles) / peer_wall, 1),
        "ratio": round(peer_wall / wall, 2),
        "cpu_time_ratio": round(peer_cpu / cpu, 2),
        "mean_cosine": round(float(cosines.mean()), 4),
        "min_cosine": round(float(cosines.min()), 4),
    }


def _run_peer(python: Path, model: str, titles: list[str], threads: int) -> tuple[np.ndarray, float, float]:
    limits = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"], str(threads))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "titles.json").write_text(json.dumps(titles))
        command = [str(python), "-c", _PEER, name, model, str(threads)]
        done = subprocess.run(command, env=os.environ | limits, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"sentence-transformers failed:\n{done.stderr}")
        wall, cpu = json.loads((folder / "seconds.json").read_bytes())
        return np.load(folder / "vectors.npy"), wall, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("items", type=Path, help="a Parquet file with a title column")
    parser.add_argument("--peer-python", type=Path, required=True, help="a Python that has sentence-transformers")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder")
    parser.add_argument("--limit", type=int, default=2000, help="how many titles to draw; 0 for all")
    parser.add_argument("--threads", type=int, default=1)
    print(json.dumps(compare(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
