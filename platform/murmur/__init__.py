"""Murmur's rules: one package per feature, over one storage interface."""
