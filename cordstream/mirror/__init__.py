"""Following the memberships topic into Redis or Valkey."""
