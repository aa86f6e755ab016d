"""The exact engine for one column of many levels."""
