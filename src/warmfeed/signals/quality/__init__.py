"""What is wrong with an item, if anything, and its grade."""
