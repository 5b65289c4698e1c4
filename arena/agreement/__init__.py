"""How far judges, people and rankings agree. Pure: no HTTP, SQL or files."""
