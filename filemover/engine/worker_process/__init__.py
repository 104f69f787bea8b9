"""A second process for a long backlog on local disks, where one interpreter is the limit.

It is an ordinary worker with claims of its own. It reads its assignment from standard input, and
sends back its log lines and statistics after each batch.
"""
