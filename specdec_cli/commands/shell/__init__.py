"""What every command owes the shell: help, parsing, safe streams and logs."""
