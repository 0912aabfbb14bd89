"""Results for each variable: its tests, stability selection, and the table that joins them."""
