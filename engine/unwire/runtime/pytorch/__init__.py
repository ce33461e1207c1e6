"""Model inference through PyTorch. Imported only for a GPU or for training."""
