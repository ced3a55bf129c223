"""Kafka behind one narrow interface, over kafka-python or librdkafka."""
