# `make run` starts filemover on this file. It needs no server and no account.
# Drop more files into examples/inbox and watch them arrive in examples/delivered.

settings:
  console: 127.0.0.1:8400  # `filemover console -r rules.example.yaml` prints a link that logs in

rules:
  sample:
    from: examples/inbox
    steps: [lowercase, timestamp, gzip]
    to:
      - path: examples/delivered
        checksum: "{name}.md5"

# To send them to an SFTP server as well, add `- partner:/inbound` under `to`, and this:
#
# connections:
#   partner:
#     type: sftp
#     host: sftp.example.com
#     user: acme
#     key_file: ~/.ssh/id_ed25519
#
# Then `filemover check --connect` tries the login, and shows the server's key if it is unknown.
