"""One budget of cores and memory for the chunks of X, the batches of resamples, and BLAS."""
