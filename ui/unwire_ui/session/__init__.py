"""The panel's controllers. They use Qt's event loop, the worker and the file system, but no widgets."""
