"""The compiled code, its cache and its threads."""
