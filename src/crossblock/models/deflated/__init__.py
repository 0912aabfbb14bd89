"""The models that deflate two coded tables: canonical PLS and PLSCA regression."""
