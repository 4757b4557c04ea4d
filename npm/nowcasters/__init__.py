"""NPM and the classical methods, behind one protocol."""
