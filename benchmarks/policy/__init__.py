"""Recorded answers, and what it takes to replay the drafting policy on them and to refit it."""
