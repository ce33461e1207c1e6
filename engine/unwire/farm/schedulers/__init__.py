"""One module for each scheduler. Each implements `common.Scheduler`."""
