"""The one pattern language, for state, arguments and output."""
