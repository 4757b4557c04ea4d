"""One module for each service that data is downloaded from."""
