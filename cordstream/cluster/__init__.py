"""The roles that work through Kafka: workers and replicas. A lone worker is a group of one."""
