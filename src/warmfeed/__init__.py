"""Warmfeed: a self-hosted recommendation engine for short-video and news feeds."""

import os

# Both libraries read these once, as they load, so they are set before anything can import them.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
