"""`python -m murmur_endpoint.hook` is `murmur-hook`."""

from murmur_endpoint.hook.main import main

main()
