"""Downloads from HTTP servers and object stores, with retries and without leaking credentials."""
