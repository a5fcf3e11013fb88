"""Results written as tables, reports and scripts."""
