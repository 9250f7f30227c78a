"""`python -m murmur_cli` is the `murmur` command."""

from murmur_cli.app import main

main()
