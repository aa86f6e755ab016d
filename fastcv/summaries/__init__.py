"""Summaries of sets of rows: accumulate, merge, centre and factor them."""
