"""What a state says, in the shapes that HTTP, the command line and Kafka all give out."""
