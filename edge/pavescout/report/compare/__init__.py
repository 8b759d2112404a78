"""`pavescout compare`: detects the changes between two surveys of one pavement."""
