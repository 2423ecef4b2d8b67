"""Local polynomials in several columns of x."""
