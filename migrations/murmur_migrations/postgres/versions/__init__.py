"""One module per migration. Its SQL is in the folder of the same name under `sql`."""
