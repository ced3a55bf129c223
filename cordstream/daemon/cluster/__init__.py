"""Workers and replicas on Kafka. A lone worker is a group of one."""
