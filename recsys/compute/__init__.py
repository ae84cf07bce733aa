"""What ratings and lists both compute with: histories as tensors, sparse rows, MLPs, threads and processes."""
