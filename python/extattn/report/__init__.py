"""Merges benchmark, peer and tuner results into one page. See docs/tune.md."""
