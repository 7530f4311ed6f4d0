"""Prompt sets, arms, the runner, statistics and gates."""
