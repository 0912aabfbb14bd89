"""The latent variables of PLSC and PLSCA: their correlations and their group means."""
