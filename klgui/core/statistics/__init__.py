"""Packet statistics: pooled measures of undecimated packet nodes."""
