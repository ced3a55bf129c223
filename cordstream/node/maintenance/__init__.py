"""What a state needs between batches. Each policy is a task, and `schedule` runs them in turn."""
