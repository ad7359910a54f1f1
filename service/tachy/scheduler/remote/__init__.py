"""One scheduler, used from other processes of the same machine.

`Host` sits beside the scheduler. Each other process has a `RemoteScheduler`, joined to the host by a socket
pair, and all of them see the same `SharedCounters`.
"""
