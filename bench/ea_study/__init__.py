"""Measures what External Attention buys, and writes docs/what-ea-buys.md."""
