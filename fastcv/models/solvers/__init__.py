"""The numerics that turn training summaries into slopes."""
