"""Serving from several processes: one holds the device, and workers do the HTTP, decoding and spelling."""
