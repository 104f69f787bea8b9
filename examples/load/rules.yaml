# Run your load command on each data file, and archive the file only if that succeeds.

rules:
  load:
    from: /srv/data
    match: "*.csv"
    before: ./load.sh {path}  # yours, beside this file
    archive:
      path: Archive
      name: "{stem}_{now:%Y%m%d%H}{ext}"  # an archive never overwrites
