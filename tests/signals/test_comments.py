from tests.worlds import at, built, did, ids, videos

ITEMS = videos(15, ["music", "travel"])
SPAM, LONG = "Please check out my channel", "A truly unusual way of looking at all of these things"


def said(user, item, text, minute=0):
    return did(user, item, event="comment", minute=minute + 1, text=text)


def causes(workspace):
    return {user: set(some) for user, some in workspace.export("comments").group_by("user_id").agg("spam").rows()}


def test_spam_is_told_by_its_text_by_repeats_and_by_bursts(tmp_path):
    events = said("seller", "music-0", SPAM)
    for n in range(12):
        events += said("parrot", f"music-{n}", LONG + "!" * n, 60 * n) * (n < 3)
        events += said("fan", f"music-{n}", "மிகவும் அருமை", 60 * n) + said("hasty", f"music-{n}", f"word{n}", n / 10)
        events += [{"user_id": "by-day", "item_id": f"music-{n}", "event": "comment", "timestamp": at(0)}]
    assert causes(built(tmp_path, ITEMS, events)) == {
        "seller": {"text"},
        "parrot": {"repeat"},
        "hasty": {"burst"},
        "fan": {None},
        "by-day": {None},
    }


def test_spam_is_no_engagement_in_a_build_or_after_and_one_account_makes_no_trend(tmp_path):
    def flood(item, minute):
        spam = [row for user in range(20) for row in said(f"bot{user}", item, SPAM, minute)]
        return spam + did("one", *[item] * 200, event="share", minute=minute - 200)

    events = [row for user in range(3) for row in said(f"u{user}", "travel-0", "lovely", 300)]
    workspace = built(tmp_path, ITEMS, events + flood("music-0", 300))
    workspace.import_(events=flood("music-1", 300))
    assert ids(workspace.trending())[0] == "travel-0"
    assert workspace.export("events").height == 443
    stored = workspace.export("signals").filter(item_id="music-0")
    assert stored["comments", "spam_comments"].row(0) == (0, 20)


def test_repeats_are_told_across_live_batches(tmp_path):
    workspace = built(tmp_path, ITEMS, did("ann", "travel-0"))
    for n in range(5):
        workspace.import_(events=said("parrot", f"music-{n}", LONG, 60 * n))
        trending = workspace.trending(n=30)
    assert set(ids(trending.filter(trending["score"] > 1e-9))) == {"travel-0", "music-0", "music-1"}


def test_what_commenters_think_moves_an_item_and_each_counts_once(tmp_path):
    events = did("ann", "music-9") + [
        row for n in range(30) for row in said("one", "music-2", "awful, the worst", 9 * n)
    ]
    for user in range(10):
        events += said(f"u{user}", "music-0", "boring, the worst", 5) + said(f"v{user}", "music-1", "amazing, the best")
    workspace = built(tmp_path, ITEMS, events)
    workspace.import_([{"item_id": "music-0", "duration": 5}])
    bad, good, one = workspace.export("signals").filter(ITEMS["tags"].list.contains("music"))["comment_sentiment"][:3]
    assert bad < -0.5 < -0.25 <= one < 0 < 0.4 < good
    plain, arranged = (
        dict(workspace.recommend("ann", n=30, plain=p)["item_id", "score"].rows()) for p in (True, False)
    )
    assert arranged["music-0"] < 0.8 * plain["music-0"]
    assert arranged["music-1"] > 1.2 * plain["music-1"]
