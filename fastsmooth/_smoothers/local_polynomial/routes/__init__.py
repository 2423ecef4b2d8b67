"""The choice of the quickest method for each job in one column."""
