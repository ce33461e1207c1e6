"""The Qt panel. `unwire_ui.panel.Panel` is the widget, and `unwire_ui.window` runs it standalone."""
