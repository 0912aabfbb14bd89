"""The estimators: labels and checks in, labelled tables out. The mathematics is in `core`."""
