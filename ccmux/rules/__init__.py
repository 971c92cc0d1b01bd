"""The format of rule files, which describe an agent or a tool as data."""
