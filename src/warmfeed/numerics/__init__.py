"""Array structures and kernels that the models share."""
