# Scrapes CPU, allocations, block, mutex and threads every 10 s.
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: redis
    scrape_interval: 10s
    # The same token as the program's PPROF_TOKEN_FILE.
    authorization:
      credentials_file: /etc/parca/pprof-token
    static_configs:
      - targets: ["redis.example.com:6060"]
