"""Lay a results file out as Markdown tables."""

from collections.abc import Iterable, Sequence
from typing import Any

PEERS = {"trending": "Trending", "item-knn": "Item kNN", "ials": "iALS", "ease": "EASE", "sasrec": "SASRec"}
SASREC_EPOCHS = 15
SCORES = {
    "Recall@20": "all/recall@20",
    "HR@10": "all/hr@10",
    "NDCG@10": "all/ndcg@10",
    "Sparse users' R@20": "sparse_users/recall@20",
    "Cold items' R@20": "cold_items/recall@20",
    "Warm items' R@20": "warm_items/recall@20",
}
# A row's label, then where Warmfeed's figure is, the peer's name, and where the peer's figure is.
SPEEDS = [
    ("Quick build, s", "warmfeed/build/wall_s", "SASRec fit", "sasrec/fit_s"),
    ("Quick build, peak MB", "warmfeed/build/peak_mb", "", ""),
    ("One user, wall ms", "warmfeed/one_user/wall_ms", "SASRec", "sasrec/one_user/wall_ms"),
    ("One user, CPU ms", "warmfeed/one_user/cpu_ms", "SASRec", "sasrec/one_user/cpu_ms"),
    ("Plain feeds, users/s", "warmfeed/plain/users_per_s", "", ""),
    ("Default feeds, users/s", "warmfeed/default/users_per_s", "", ""),
    ("Import, rows/s", "import/rows_per_s", "", ""),
    ("Swing, s", "swing/swing/fit_s", "BM25 fit", "swing/bm25/fit_s"),
    (
        "Encoding, titles/s",
        "encoding/warmfeed_titles_per_second",
        "sentence-transformers",
        "encoding/peer_titles_per_second",
    ),
    ("Mean cosine to sentence-transformers", "encoding/mean_cosine", "", ""),
]


def report(results: dict[str, Any]) -> str:
    blocks = [f"Measured on {results['machine']}."]
    if seconds := _find(results, "help/wall_s"):
        blocks.append(f"`warmfeed --help` takes {seconds:.2f} s.")
    for name, task in sorted(results["tasks"].items()):
        blocks += [f"## {name}", _accuracy(task), _kept(task), _speed(task), *_service(task), _absent(task)]
    return "\n\n".join(filter(None, blocks))


def _accuracy(task: dict[str, Any]) -> str:
    systems = {"Warmfeed, plain": "warmfeed/plain", "Warmfeed, default feed": "warmfeed/default"}
    rows = [
        [
            name,
            *(_number(_find(found, f"scores/{path}"), ".4f") for path in SCORES.values()),
            _number(found.get("fit_s")),
            found.get("setting", ""),
        ]
        for name, key in (systems | {name: key for key, name in PEERS.items()}).items()
        if (found := _find(task, key)) and "scores" in found
    ]
    return _table(["System", *SCORES, "Fit, s", "Setting"], rows)


def _kept(task: dict[str, Any]) -> str:
    plain, default = (_find(task, f"warmfeed/{feed}/scores/all/ndcg@10") for feed in ("plain", "default"))
    return f"The default feed keeps {default / plain:.1%} of the plain NDCG@10." if plain else ""


def _speed(task: dict[str, Any]) -> str:
    rows = []
    for label, our_path, peer, their_path in SPEEDS:
        ours, theirs = _find(task, our_path), _find(task, their_path)
        if their_path == "sasrec/fit_s" and _find(task, "sasrec/epochs") != SASREC_EPOCHS:
            theirs = None  # a trial run's fit time is not the one to beat
        if ours or theirs:
            ratio = f"{_number(ours / theirs)}x" if ours and theirs else ""
            rows.append([label, _number(ours), f"{_number(theirs)} ({peer})" if theirs else "", ratio])
    return _table(["Measure", "Warmfeed", "Peer", "Warmfeed / peer"], rows)


def _service(task: dict[str, Any]) -> Iterable[str]:
    if "rates" in (found := task.get("serving", {})):
        build = found["rebuild"]["build"]
        loads = {f"{rate} feeds/s": load for rate, load in found["rates"].items()} | {
            f"150 feeds/s, during a rebuild of {build['seconds']:.0f} s": found["rebuild"],
            "The same, from its publication on": found["rebuild"]["swap"] if build["published"] else None,
            "Feeds as fast as they are answered": found["flat_out"],
            **{f"Events alone, in batches of {size}": load for size, load in found["events"].items()},
        }
        rows = [
            [
                name,
                *map(_number, (load.get("events_per_s", load["per_s"]), load.get("p50_ms"), load.get("p99_ms"))),
                str(load["failed_requests"] + (_find(load, "event_batches/failed_requests") or 0)),
            ]
            for name, load in loads.items()
            if load
        ]
        yield _table(["Over HTTP", "Done a second", "p50, ms", "p99, ms", "Failed"], rows)
        yield (
            f"With {found['workers']} worker(s) and {found['users']:,} users, the highest rate with p99 under 40 ms "
            f"was {found['sustained_per_s']:,} feeds a second. Feeds ran beside 500 events a second. "
            f"{build['cause'] or ''}"
        ).strip()
    if "lost" in (found := task.get("crashes", {})):
        yield (
            f"In {found['rounds']} rounds of `kill -9`, {found['lost']:,} of {found['acknowledged']:,} acknowledged "
            f"events were lost and {found['doubled']:,} doubled; "
            f"{found['unanswered_batches']['torn']} batches were half stored."
        )
    if "peak_mb" in (found := task.get("soak", {})):
        yield (
            f"Resident MB over {found['requests']:,} requests ({found['failed_requests']:,} failed) and "
            f"{found['swaps']} snapshot swaps, {'with' if found['encoder_loaded'] else 'without'} the text encoder: "
            f"{', '.join(map(_number, found['resident_mb']))}. The peak was {_number(found['peak_mb'])}."
        )


def _absent(task: dict[str, Any]) -> str:
    kinds = ("skipped", "failed")
    return "\n".join(
        f"- {name} {kind}: {found[kind]}" for name, found in task.items() for kind in kinds if kind in found
    )


def tables(measured: dict[str, Any], parts: Sequence[str]) -> str:
    """One for each task and part, of the measurements that are named "PART: ROW"."""
    blocks = [f"Measured on {measured['machine']}."]
    for task, named in sorted(measured["tasks"].items()):
        for part in parts:
            rows = {name.partition(": ")[2]: row for name, row in named.items() if name.startswith(f"{part}: ")}
            columns = list(dict.fromkeys(key for row in rows.values() for key in row if key not in ("at", "failed")))
            cells = [[name, *(_number(row.get(key)) for key in columns)] for name, row in rows.items()]
            blocks.append(_table([f"{task}, {part}", *columns], cells))
            blocks += [f"{name} failed: {row['failed']}." for name, row in rows.items() if "failed" in row]
    return "\n\n".join(filter(None, blocks))


def _find(tree: Any, path: str) -> Any:
    for key in path.split("/"):
        tree = (tree or {}).get(key)
    return tree


def _number(value: float | None, form: str = "") -> str:
    return "" if value is None else format(value, form or (",.0f" if value >= 100 else ".3g"))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join(lines) if len(lines) > 2 else ""
