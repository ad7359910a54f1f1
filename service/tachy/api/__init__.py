"""The server: a Starlette app with one thin module for each wire protocol, and the web page."""
