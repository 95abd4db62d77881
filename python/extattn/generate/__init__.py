"""Makes a static library for one operator. See docs/cpp.md."""
