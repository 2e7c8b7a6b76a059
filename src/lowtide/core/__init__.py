"""The vocabulary that every layer shares: events, requests, errors and token estimates."""
