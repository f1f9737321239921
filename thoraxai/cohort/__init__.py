"""Cases, readings and predictions, kept in a plain folder. The format is in docs/cohorts.md."""
