# Each night the shops' CSV files are joined into one, with one header.

rules:
  sales:
    from: /srv/shops
    recursive: true
    match: "*.csv"
    schedule: "0 2 * * *"
    steps:
      - text: {newline: lf}
      - bundle: {name: "sales_{now-1d:%Y%m%d}.csv", header: true}
    to: /srv/warehouse/load
    archive: {path: /srv/archive/shops, keep_for: 90d}
