"""The engine over a history that someone else keeps: a host's own loop, or a gateway's client."""
