"""Content tags: candidates from many sources, merged by one calibrated ranker."""
