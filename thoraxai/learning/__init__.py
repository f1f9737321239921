"""What every model shares: the file format, the runtime, the trainer and the metrics."""
