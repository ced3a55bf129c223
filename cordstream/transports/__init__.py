"""Kafka, files and the HTTP client."""
