"""The context engine. It does no I/O and has no clock; its host supplies both."""
