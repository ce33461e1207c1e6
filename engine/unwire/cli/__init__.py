"""The command line. Commands import the engine inside their functions, so that --help starts fast."""
