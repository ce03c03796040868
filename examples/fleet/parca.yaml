# Parca scrapes two machines, with its default profiles and timing.
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: redis
    authorization:
      credentials_file: /etc/sonde/token
    static_configs:
      - targets: ["db1:6060", "db2:6060"]
