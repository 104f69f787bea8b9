# Every half hour, unpack today's zips from an SFTP server for a document system.

settings:
  email: {host: smtp.example.com, from: filemover@example.com}

connections:
  scanner:
    type: sftp
    host: sftp.example.com
    user: acme
    key_file: keys/id_ed25519
    host_key: SHA256:2Qm0kq5sB1dYx7mJfT0c9uVhE3nLr8aPzW4oKiG6yXs

rules:
  documents:
    schedule: "*/30 * * * *"
    from: scanner:outbound
    match: "Test_{now:%Y%m%d}_*.zip"
    archive: {path: /mnt/fileserver/zips, name: "{name}"}
    remove_source: false  # the server keeps its own
    empty: skip           # an empty zip is archived and reported, and goes no further
    report: /srv/logs/run_{now:%Y%m%d_%H%M%S}.csv
    steps:
      - unzip
      - edit_columns:
          match: index.txt
          delimiter: tab
          set: {1: ACME, 3: "/srv/staging/{dir}/{value}"}
    to:
      - path: /srv/staging
        exclude: index.txt
        clear: true
      - path: /srv/import
        match: index.txt
        steps: [{rename: "{source.stem}_{dir}.txt"}, flatten]
        publish_last: true  # only when every PDF is in place
    notify: {success: documents@example.com, failure: ops@example.com}
