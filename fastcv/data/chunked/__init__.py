"""Rows that come a chunk at a time: streams and Dask collections."""
