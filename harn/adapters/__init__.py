"""One folder for each coding agent, behind one Protocol."""
