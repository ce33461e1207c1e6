"""The panel's widgets. They display the session's models and hold no persistent state."""
