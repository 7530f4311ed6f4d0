"""What can be set: loading options, requests and profiles."""
