# Each partner has a file of its own. Saving, adding or removing one reloads the service.

include: "partners/*.yaml"

defaults:  # for the rules of all files
  settle: 30s
  remove_source: true
