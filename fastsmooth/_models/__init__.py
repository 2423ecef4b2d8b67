"""Parts that the models of several estimators are built from."""
