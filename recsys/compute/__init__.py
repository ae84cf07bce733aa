"""What ratings and lists both compute with: histories, sparse rows, MLPs, threads and processes."""
