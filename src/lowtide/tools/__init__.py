"""The built-in tools. Each module is a plugin."""
