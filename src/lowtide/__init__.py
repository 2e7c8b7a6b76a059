"""A coding-agent harness for long sessions, built around its context budget."""
