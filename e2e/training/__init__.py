"""A real PyTorch job under Tutti, which `make training` runs."""
