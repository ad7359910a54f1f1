"""The server: a FastAPI app with one thin module for each wire protocol, and the web page."""
