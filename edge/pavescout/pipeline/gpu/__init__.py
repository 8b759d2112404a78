"""The single process that owns the GPU, and its clients in the workers."""
