#!/bin/sh
# ssh runs SSH_ASKPASS with no arguments of ours, so this script starts the real helper.
exec "$FILEMOVER_PYTHON" -IS "${0%.sh}.py" "$@"
