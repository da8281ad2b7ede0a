"""An A/B experiment from assignment to report."""

from tests.server.serving import ids, in_process

EXPERIMENT = """
[experiment]
name = "launch"
arms = { old = { own_feed = true }, new = {}, popular = { channel = "trending" } }
"""
USERS = [f"user{number}" for number in range(18)]


def test_each_user_keeps_their_arm_through_a_restart_and_gets_that_arms_feed(usual_site):
    folder = usual_site(settings=EXPERIMENT)
    with in_process(folder) as api:
        arms = {user: api.feed(user)["arm"] for user in USERS}
    assert set(arms.values()) == {"old", "new", "popular"}
    with in_process(folder) as api:
        api.post("events", [{"user_id": user, "item_id": "music-0"} for user in USERS])
        api.get("/v1/trending")
        for user, arm in arms.items():
            page = api.feed(user, n=5)
            assert (page["experiment"], page["arm"], page["own_feed"]) == ("launch", arm, arm == "old")
            if arm == "old":
                assert (page["items"], page["cursor"]) == ([], None)
            else:
                reasons = {item["reason"] for item in page["items"]}
                assert (len(page["items"]), reasons == {"trending"}) == (5, arm == "popular")


def test_an_anonymous_session_is_in_no_arm(usual_site, start):
    api = start(usual_site(settings=EXPERIMENT))
    page = api.get("/v1/feed", recent="music-0")
    assert (page["experiment"], page["arm"], len(page["items"])) == (None, None, 20)
    assert api.http.get("/v1/experiment").status_code == 404


def test_the_report_counts_what_each_arm_served_and_what_its_users_saw_and_clicked(usual_site, start):
    api, users = start(usual_site(settings=EXPERIMENT)), {"old": [], "new": [], "popular": []}
    clicks = {"old": 1, "new": 3, "popular": 2}
    for user in USERS:
        page = api.feed(user, n=5)
        users[page["arm"]].append(user)
        seen = (ids(page) or [f"travel-{number}" for number in range(5)])[:4]
        api.record(user, *seen, event="impression", request_id=page["request_id"])
        api.record(user, *seen[: clicks[page["arm"]]], event="click", request_id=page["request_id"])
    api.call("DELETE", f"/v1/users/{users['new'].pop()}")

    report = api.get("/v1/experiment")
    assert report == api.get("/v1/experiment", name="launch")
    assert {row["slice"] for row in report} == {"all", "sparse users"}
    assert {row["arm"] for row in report} == set(users)
    for row in report:
        count, each = len(users[row["arm"]]), clicks[row["arm"]]
        assert (row["users"], row["seen"], row["clicks"], row["basis"]) == (count, 4 * count, each * count, "seen")
        assert row["served"] == (0 if row["arm"] == "old" else 5 * count)
        assert row["click_rate_low"] < row["click_rate"] == each / 4 < row["click_rate_high"]


def test_a_report_with_no_experiment_says_so(unchanged):
    assert "no [experiment]" in unchanged.http.get("/v1/experiment").json()["detail"]
    assert unchanged.http.get("/v1/experiment", params={"name": "never"}).status_code == 404
