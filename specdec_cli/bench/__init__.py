"""Measuring: prompt sets, the runner, statistics, gates, verification and tuning."""
