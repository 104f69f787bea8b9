# A PDF and its XML arrive in either order, and leave together or not at all.

rules:
  scans:
    from: /srv/scanner
    match: "*.pdf"
    with: "{stem}.xml"
    to: /mnt/documents/import
    archive: {keep_for: 30d}
