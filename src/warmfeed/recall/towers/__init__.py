"""The sequence tower and its graph aggregators. Only `inputs` is imported to serve them."""
