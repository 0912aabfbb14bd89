"""What precedes the fit: screening columns, grouping replicates, the QC filter, a Pipeline."""
