"""File formats. A new one is a module that defines a `FileFormat`, listed in `registry`."""
