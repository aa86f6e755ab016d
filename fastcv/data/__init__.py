"""Whatever users pass, as checked blocks of rows."""
