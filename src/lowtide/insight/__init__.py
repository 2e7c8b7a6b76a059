"""Measuring sessions, ours and other harnesses': stats, doctor and replay. No model is called."""
