"""The wire tracker: snaps approximate points to a wire and tracks it through a shot."""
