"""The process that serves panel requests over stdin and stdout. See docs/worker.md."""
