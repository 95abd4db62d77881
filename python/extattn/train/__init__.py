"""The PyTorch recipe that trains the classifier and writes its model file."""
