"""The steps that workflows run, and the relay that starts them."""
