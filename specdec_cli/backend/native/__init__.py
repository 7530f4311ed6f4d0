"""specdec's own CPU kernels, in C++, and the Python that builds and loads them."""
