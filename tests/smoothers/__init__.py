"""The five estimators, one by one and together."""
