"""The state and child processes of one API process."""
