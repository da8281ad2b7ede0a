"""Neural models: PyTorch modules for training, and ONNX graphs for use. Only `session` is free of PyTorch."""
