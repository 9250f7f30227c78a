"""The commands with which a person watches the team, and steps in."""
