"""Finding the header, the sample IDs, the orientation and the annotations in a `Grid`."""
