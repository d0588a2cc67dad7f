"""What each program does with its arguments."""
