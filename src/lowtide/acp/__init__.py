"""The Agent Client Protocol, by which an editor drives the agent."""
