"""Every page but Live. A module here that defines `PAGE` is served at /MODULE_NAME."""
