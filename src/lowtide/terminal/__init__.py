"""The interactive terminal. It shows the agent's events, and hands it what the user types."""
