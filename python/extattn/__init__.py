"""External Attention: the Python tools around the C++ library."""
