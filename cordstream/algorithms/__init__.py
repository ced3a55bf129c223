"""One file per method, with its kernels beside their wrappers."""
