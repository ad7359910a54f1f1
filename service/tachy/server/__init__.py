"""The processes that run the app: one alone, or a main one that holds the device and its workers."""
