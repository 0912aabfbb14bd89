"""Files that describe the variables: recognising them, joining them, and their labels."""
