"""The closed forms of Yang, Lozano and Ravikumar."""
