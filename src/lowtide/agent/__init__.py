"""The agent: its loop and its slash commands."""
