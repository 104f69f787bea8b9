# Push database backups to another host by FTP. The originals stay.

connections:
  vault:
    type: ftp
    host: ftp.example.com
    user: backups
    password: ${env:BACKUP_PASSWORD}

defaults:
  from: /srv/backups  # one subfolder for each database
  recursive: true
  since: 2d           # the first run leaves older backups alone
  settle: 5m          # longer than any pause while a backup is written
  steps: flatten      # all go into one folder, so their names must differ

rules:
  full:
    match: "*.bak"
    to:
      path: vault:backups
      keep_last: 4    # of each subfolder, so of each database
  logs:
    match: "*.trn"
    to: vault:backups
