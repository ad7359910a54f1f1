"""Long recordings in other processes, which cut, check, spell and label them. One GIL cannot feed a GPU so.

Their clips come back to this process's scheduler, through `scheduler.remote`.
"""
