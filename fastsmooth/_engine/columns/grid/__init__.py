"""The Gaussian in up to three dimensions, by convolution on a grid."""
