"""The tagger's networks in PyTorch, which only training imports."""
