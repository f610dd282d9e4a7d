"""Correlations from statistics, whole or in tiles; their thresholds and inverses."""
