import json
import subprocess
import sys
from typing import NamedTuple

import polars as pl
import pytest

from tests.signals.taught import dump
from tests.tagging.tagged import tagged, unseen
from tests.worlds import AFTER, built, did, ids, new_workspace, planted_copy, videos
from warmfeed.cli import main

FEED = ["user_id", "domain", "item_id", "rank", "score", "reason"]
REPORT_MODULES = """
import sys
from warmfeed.cli import main
try:
    main()
finally:
    print(*{name.partition(".")[0] for name in sys.modules}, file=sys.stderr)
"""


class Ran(NamedTuple):
    exit: int | str | None  # text is a message on stderr, with status 1
    out: str
    err: str

    @property
    def rows(self):
        assert not self.exit
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    items = pl.concat([videos(5), pl.DataFrame({"item_id": "odd", "title": "\x1b[2J[bold]视频"})], how="diagonal")
    events = did("007", "music-0") + did("bob", "music-0", "music-1") + did("cy", "odd") + did("di", "odd", "music-4")
    with built(tmp_path_factory.mktemp("site"), items, events) as workspace:
        return workspace.path


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, terminal=False):
        monkeypatch.setattr(sys, "argv", ["warmfeed", *map(str, arguments)])
        monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
        monkeypatch.setenv("COLUMNS", "200")
        with pytest.raises(SystemExit) as stopped:
            main()
        return Ran(stopped.value.code, *capsys.readouterr())

    return command


def in_a_process(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, encoding="utf-8", check=False)


def test_files_become_a_feed_in_the_default_workspace(run, tmp_path):
    new_workspace(tmp_path / "warmfeed-data")
    (tmp_path / "items.csv").write_text("\ufeffVideo;Tags\n007;a\n7;a\nNA;b\na/b;b\n视频 1;b\n", "utf-8")
    (tmp_path / "events.csv").write_text("user_id,item_id\nann,007\n")
    build = run("build", "--items", "items.csv", "--events", "events.csv", "--column", "Video=item_id")
    assert [build.rows[0][key] for key in ("snapshot", "items", "events")] == [1, 5, 1]
    assert "5 items" in build.err
    feed = [row["item_id"] for row in run("recommend", "ann", "-n", 50).rows]
    assert (feed[0], sorted(feed[1:])) == ("7", ["NA", "a/b", "视频 1"])
    assert run("import", "--events", "events.csv").rows[0]["new"] == 0
    assert run("status").rows[0]["snapshot"] == 1


def test_a_pipe_gets_json_lines_with_the_documented_columns(run, site, tmp_path):
    (tmp_path / "pairs.csv").write_text("user_id,item_id\n007,music-1\n7,music-1\n")
    for arguments, count, columns in [
        (["recommend", "007", "-n", 3], 3, FEED),
        (["recommend", "--requests", "pairs.csv", "-n", 3, "--plain"], 6, FEED),
        (["similar", "music-0", "-n", 2], 2, ["item_id", "rank", "score"]),
        (["trending"], 20, ["item_id", "rank", "score"]),
        (["score", "--pairs", "pairs.csv"], 2, ["user_id", "item_id", "score"]),
    ]:
        assert [list(row) for row in run(*arguments, "-w", site).rows] == [columns] * count


@pytest.mark.parametrize("command", [["recommend", "bob"], ["similar", "music-0"], ["trending"]], ids=lambda c: c[0])
def test_filters_reach_every_list(run, site, command):
    wanted = ["--category", "indoors", "--tag", "music", "--language", "en", "--domain", "video"]
    excluded = [word for number in (0, 1, 2) for word in ("--exclude", f"music-{number}")]
    assert {row["item_id"] for row in run(*command, *wanted, *excluded, "-w", site).rows} == {"music-3", "music-4"}


@pytest.mark.parametrize("read", [pl.read_csv, pl.read_parquet, pl.read_json], ids=lambda read: read.__name__)
def test_an_output_file_takes_the_format_of_its_extension(run, site, read):
    name = "feed." + read.__name__.removeprefix("read_")
    assert run("recommend", "bob", "-w", site, "-o", name).rows == []
    assert ids(read(name)) == [row["item_id"] for row in run("recommend", "bob", "-w", site).rows]


def test_a_terminal_gets_a_table_in_which_titles_are_only_text(run, site):
    shown = run("recommend", "cy", "-n", 1, "-w", site, terminal=True).out
    assert all(word in shown for word in ("reason", "music-4", "[bold]视频"))
    assert "\x1b[2J" not in shown


def test_every_report_has_a_form_for_a_terminal_and_for_a_file(run, tmp_path):
    new_workspace(tmp_path / "warmfeed-data")
    events = [row for user in range(9) for row in did(f"u{user}", "a", "b", "c", f"d{user % 2}", minute=10 * user)]
    pl.DataFrame(events).write_csv("events.csv")
    for arguments, word in [
        (["import", "--events", "events.csv", "--dry-run"], "nothing stored"),
        (["build", "--events", "events.csv"], "trending"),
        (["status"], "fusion"),
        (["evaluate"], "baseline: popularity"),
    ]:
        assert word in run(*arguments, terminal=True).out
        assert not run(*arguments, "-o", "report.csv").exit
        assert pl.read_csv("report.csv").height
    assert not run("evaluate", "-o", "report.html").exit
    assert "baseline: popularity" in (tmp_path / "report.html").read_text("utf-8")


def test_exported_files_build_the_same_feed(run, site, tmp_path):
    files = ["--items", "items.xlsx", "--events", "events.csv.gz"]
    assert run("export", *files, "-w", site).rows == []
    assert run("build", *files, "-w", new_workspace(tmp_path / "copy").path).rows
    assert run("recommend", "007", "-w", "copy").rows == run("recommend", "007", "-w", site).rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["similar", "nothing"], "'nothing' was not found"),
        (["recommend"], "either a user"),
        (["recommend", "bob", "-n", 0], "n must be"),
        (["recommend", "bob", "--channel", "vectors"], "nothing to go on"),
        (["recommend", "bob", "-o", "feed.docx"], "feed.docx"),
        (["recommend", "--requests", "empty.csv"], "empty.csv"),
        (["import"], "nothing to import"),
        (["import", "--items", "missing.csv"], "missing.csv"),
        (["import", "--items", "dates.csv"], "--date-order"),
        (["import", "--items", "dates.csv", "--column", "item_id"], "THEIRS=OURS"),
        (["export"], "at least one table"),
        (["export", "--items", "a.csv", "--events", "./a.csv"], "a file of its own"),
        (["demo"], "already holds a workspace"),
        (["build", "-w", "nowhere"], "nothing to build from"),
        (["status", "-w", "nowhere"], "no workspace"),
        (["build", "--items", "dates.csv", "-w", "dates.csv"], "cannot be made"),
    ],
    ids=lambda value: " ".join(map(str, value)) if isinstance(value, list) else "",
)
def test_a_mistake_ends_with_one_clear_message(run, site, tmp_path, arguments, message):
    (tmp_path / "empty.csv").touch()
    (tmp_path / "dates.csv").write_text("item_id,published_at\na,03/04/2024\n")
    ran = run(*arguments, *([] if "-w" in arguments else ["-w", site]))
    assert ran.exit.startswith("Error: ")
    assert message in ran.exit
    assert (ran.out, ran.err) == ("", "")


def test_a_failing_process_prints_one_line_and_no_traceback(tmp_path):
    (tmp_path / "warmfeed.toml").write_text("treads = 2")
    ran = in_a_process("-m", "warmfeed", "status", "-w", tmp_path)
    assert (ran.returncode, ran.stdout) == (1, "")
    assert ran.stderr == f"Error: {tmp_path / 'warmfeed.toml'}: treads: there is no such setting\n"


def test_help_imports_nothing_heavy():
    ran = in_a_process("-c", REPORT_MODULES, "--help")
    assert (ran.returncode, "recommend" in ran.stdout, "typer" in ran.stderr.split()) == (0, True, True)
    assert not {"numpy", "polars", "numba", "sqlalchemy", "scipy"} & set(ran.stderr.split())


def test_recommending_with_a_trained_blender_and_a_new_item_imports_no_trainer(tmp_path_factory):
    with planted_copy(tmp_path_factory) as workspace:
        workspace.import_([{"item_id": "new", "title": "guitar"}], did("ann", "new", minute=AFTER))
    ran = in_a_process("-c", REPORT_MODULES, "recommend", "ann", "-w", workspace.path)
    assert (ran.returncode, len(ran.stdout.splitlines()), "numba" in ran.stderr.split()) == (0, 20, True)
    assert not {"torch", "lightgbm"} & set(ran.stderr.split())


def test_tags_are_given_learned_reviewed_and_reported(run, tmp_path):
    assert "no workspace at" in run("tag", "--title", "a", "-w", "mistyped").exit
    assert run("tag", "--title", "a day in #Lisbon", "--quick").rows[0]["tag"] == "Lisbon"
    assert not (tmp_path / "warmfeed-data").exists()

    new_workspace(tmp_path / "warmfeed-data")
    pl.concat([tagged(60), unseen(6)], how="diagonal").write_parquet(tmp_path / "items.parquet")
    assert run("build", "--items", "items.parquet", "--only", "tags").rows[0]["tags"]["items"] == 60
    assert not run("tag", "--items", "items.parquet", "-n", 2, "-o", "tags.csv").exit
    assert pl.read_csv(tmp_path / "tags.csv").height == 2 * 66

    first = run("review").rows[0]
    assert run("decide", first["item_id"], "--reject", first["tag"], "--reject", "x").rows[0]["changed"] == 2
    assert [row["decision"] for row in run("review", "--decided").rows] == ["reject"] * 2
    assert "Give either" in run("decide").exit
    assert run("profile", "nobody").rows == []
    assert run("tag-rules").rows[0].keys() == {"tag", "relation", "target", "confidence"}
    assert "without spans" in run("evaluate", terminal=True).out


def test_an_audience_is_listed_and_vectors_need_their_model(run, site, tmp_path):
    (row,) = run("audience", "music-1", "-n", 1, "-w", site).rows
    assert (row["user_id"], row["rank"]) == ("007", 1)
    assert "standard build" in run("export", "--user-vectors", "users.parquet", "-w", site).exit
    assert not (tmp_path / "users.parquet").exists()


def test_what_is_learned_shows_in_analyze_and_in_the_stored_signals(run, tmp_path):
    new_workspace(tmp_path / "warmfeed-data")
    videos(6).select(Headline="title", Category="category").write_csv("labels.csv", separator=";")
    assert run("learn", "categories", "labels.csv", "--column", "Headline=title").rows[0]["labels"] == 36
    assert run("learn", "dictionary", dump(tmp_path / "dump.json"), "--language", "hi").rows[0]["entities"] == 6
    (tmp_path / "items.csv").write_text("item_id,title\n1,Tamvo Relik takes a wicket with the umpire watching\n")
    (row,) = run("analyze", "--items", "items.csv").rows
    assert (row["language"], row["category"], row["entities"][0]["id"]) == ("en", "outdoors/cricket", "Q101")
    assert run("analyze", "--title", "Rain", "--conllu").out.splitlines()[2].startswith("1\tRain\t")
    assert not run("build", "--items", "items.csv", "--only", "signals").exit
    for name in ("signals.csv", "signals.xlsx", "signals.jsonl"):
        assert not run("export", "--signals", name).exit
    assert pl.read_ndjson("signals.jsonl")["entities"].to_list() == [row["entities"]]
    assert "Q101" in pl.read_csv("signals.csv")["entities"][0]


def test_judges_stories_clusters_and_comments_are_commands(run, tmp_path):
    new_workspace(tmp_path / "warmfeed-data")
    videos(9, ["music", "travel"]).select(Comment="title", Label=pl.Series(["Spam", "ham"] * 9)).write_csv("spam.csv")
    assert run("learn", "spam", "spam.csv", "--column", "Comment=text").rows[0]["labels"] == 18
    (tmp_path / "news.csv").write_text(
        "item_id,title,domain\na,Flood hits Oslo,news\nb,Oslo flood,news\nc,Cup final,news\n"
    )
    (tmp_path / "said.csv").write_text("user_id,item_id,event,text\nann,a,comment,guitar chorus melody rhythm\n")
    assert [row["story"] for row in run("stories", "--items", "news.csv").rows] == ["a", "a", "c"]
    assert not run("build", "--items", "news.csv", "--events", "said.csv", "--effort", "quick").exit
    assert [row["item_ids"] for row in run("stories").rows] == [["b", "a"]]
    assert run("clusters").rows == []
    assert not run("export", "--comments", "comments.csv").exit
    assert pl.read_csv("comments.csv")["spam"].to_list() == ["text"]
    assert run("decide", "b", "--accept", "quality: blocked").rows[0]["changed"] == 1
    assert run("stories").rows == []


def test_search_and_the_editors_verbs_are_commands(run, tmp_path_factory, tmp_path):
    where = "-w", planted_copy(tmp_path_factory).path
    assert {row["item_id"][:5] for row in run("search", "guitar", "--user", "ann", *where).rows} == {"music"}
    assert "binding" in run("search", "guitar chorus", "--explain", *where, terminal=True).out
    assert not run("hide", "music-1", *where).exit
    assert "hidden" in run("why", "ann", "music-1", *where).rows[0]["answer"]
    assert run("decide", "music-2", "--remove", "music", *where).rows[0]["changed"] == 1
    assert len(run("account", "ann", *where).out.strip()) == 16
    assert [row["action"] for row in run("changes", *where).rows] == ["set account", "remove", "hide"]
    for command in ["inspect", "music-2"], ["overview"], ["insights"], ["why", "music-fan3", "music-9"]:
        assert run(*command, *where, terminal=True).out
        assert run(*command, *where).rows
        assert not run(*command, *where, "-o", "out.csv").exit
