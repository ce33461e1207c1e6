"""Movies as inputs. Modules other than `frame_path` and `result` load PyAV, so they are imported on first use."""
