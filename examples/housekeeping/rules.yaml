# Old files move to S3 for seven years, old scratch files are deleted, and emptied folders go.

connections:
  vault: {type: s3, bucket: acme-vault}

defaults:
  schedule: "0 3 * * *"
  recursive: true
  remove_empty_folders: true

rules:
  to-vault:
    from: /srv/projects
    older_than: 30d
    to: {path: "vault:projects", keep_for: 7y}
    remove_source: true
  scratch:
    from: /srv/scratch
    older_than: 1w
    remove_source: true  # with no destination, this deletes
