"""The exports of instrument software and repositories, recognised by their signatures."""
