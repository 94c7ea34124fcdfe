# The least that Prometheus needs to watch Towline. The rules expect the job to be named towline.
#
#   towline key create prometheus --scope metrics
#
# prints a token, which goes into the file towline.token beside this one.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: towline
    # With TLS, add `scheme: https`.
    authorization:
      credentials_file: towline.token
    static_configs:
      - targets: ["127.0.0.1:8003"]
