"""`arena view`: the web app over a database."""
