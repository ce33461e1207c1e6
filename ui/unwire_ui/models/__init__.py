"""The panel's state, and edit operations on a shot. No module here imports Qt."""
