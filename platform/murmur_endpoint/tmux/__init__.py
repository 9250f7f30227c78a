"""Agents in tmux: their panes, their flags, and poking them."""
