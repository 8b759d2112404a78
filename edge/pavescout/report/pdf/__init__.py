"""The printable report and field sheets."""
