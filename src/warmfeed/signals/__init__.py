"""What an item's content says, in one schema for every language."""
