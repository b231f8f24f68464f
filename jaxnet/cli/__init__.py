"""The `jaxnet` command. Modules here import the library only once a command runs."""
