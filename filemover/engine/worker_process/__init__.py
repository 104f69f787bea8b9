"""A second process for a long backlog on local disks, where one interpreter is the limit.

It is a worker like any other, as `once` beside the service is, with claims of its own. It gets its
orders on standard input, and sends back its log lines and its tally after each batch.
"""
