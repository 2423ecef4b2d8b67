"""Local likelihood: a local polynomial for the link of a binomial or a Poisson mean."""
