"""Files to columns: delimited text, workbooks and Parquet."""
