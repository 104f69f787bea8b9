# Fetch named files or a whole tree on demand, from an anonymous FTP site or a network folder.
#
#   export FTP_SITE=ftp.example.org
#   filemover once ftp-files --again --set folder=pub/2027 --set first=a.csv --set second=b.csv
#   filemover once share-tree --set folder=pub/2027

connections:
  site: {type: ftp, host: "${env:FTP_SITE}", tls: none}

defaults:
  schedule: manual
  vars: {folder: pub, first: prices.csv, second: stock.csv}
  settle: 0s            # what is published there is complete
  retries: 3
  to:
    path: fetched
    if_exists: replace  # or leave, to keep the files that you have

rules:
  ftp-files: &files
    from: "site:{var.folder}"
    match: ["{var.first}", "{var.second}"]
    expect: {at_least: 2}  # one for each name, so a missing file is a failure
  ftp-tree: &tree
    from: "site:{var.folder}"
    recursive: true
    match: "*"             # without it, the named files would be left to the rule above
  share-files:
    <<: *files
    from: /mnt/share/{var.folder}
  share-tree:
    <<: *tree
    from: /mnt/share/{var.folder}
