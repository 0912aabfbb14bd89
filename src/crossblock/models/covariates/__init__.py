"""The `covariates` parameter: coding its columns, and binding them to a problem."""
