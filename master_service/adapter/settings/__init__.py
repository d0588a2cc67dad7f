"""What the operator has configured."""
