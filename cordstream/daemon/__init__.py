"""The parts wired together: poll, step, commit, publish."""
