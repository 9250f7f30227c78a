"""Work that a request leaves for the workflows."""
