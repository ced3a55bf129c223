"""The programs that run a node: the service, `fit`, and the demo."""
