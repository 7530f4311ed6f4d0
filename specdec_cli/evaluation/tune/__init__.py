"""The search for a target's fastest draft and setup."""
