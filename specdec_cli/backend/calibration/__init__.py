"""Which kernels and batch sizes are exact for a model, and what each costs."""
