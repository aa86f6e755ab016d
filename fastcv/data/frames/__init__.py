"""pandas, Polars and Arrow frames: their names, numbers and labels."""
