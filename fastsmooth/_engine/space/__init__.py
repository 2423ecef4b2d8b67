"""The methods for several columns. A table of x has a row for each site or point."""
