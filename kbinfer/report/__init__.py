"""Tables, CSV and HTML."""
