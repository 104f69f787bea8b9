# A partner's UTF-16 files, packed as .tar.gz or .zst, become UTF-8 with LF.

connections:
  insurer:
    type: sftp
    host: sftp.example.com
    user: eligibility
    key_file: /srv/keys/insurer
    host_key: SHA256:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU

rules:
  eligibility:
    from: insurer:outbound
    match: ["*.tar.gz", "*.zst"]
    steps:
      - untar       # reads .tar.gz and .tar.zst, and lets other files pass
      - decompress
      - text: {from: utf-16, to: utf-8, newline: lf}
    to: /srv/eligibility/load
    quarantine: /srv/eligibility/rejected  # gets the whole archive if one file in it is bad
    remove_source: true
