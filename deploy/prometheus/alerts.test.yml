# Run with `promtool test rules alerts.test.yml`. Each check lists every alert that fires at that time.
rule_files:
  - alerts.yml

evaluation_interval: 1m

tests:
  - name: a daemon that is down, but not one that restarts, nor another job
    interval: 1m
    input_series:
      - series: up{job="towline", instance="a"}
        values: 1 0x10
      - series: up{job="towline", instance="b"}
        values: 1 1 1 1 0 0 1x5
      - series: up{job="other", instance="c"}
        values: 0x10
    promql_expr_test:
      - expr: &firing count by (alertname, instance, server, agent) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="TowlineDown", instance="a"}', value: 1 }

  - name: the database, until it is back
    interval: 1m
    input_series:
      - series: towline_database_up
        values: 1 0x3 1x5
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="TowlineDatabaseDown"}', value: 1 }
      - expr: *firing
        eval_time: 6m
        exp_samples: []

  - name: servers and agents that stay unhealthy
    interval: 1m
    input_series:
      - series: towline_server_healthy{server="git"}
        values: 0x10
      - series: towline_server_healthy{server="files"}
        values: 0 0 1x8
      - series: towline_agent_healthy{agent="dev"}
        values: 0x10
      - series: towline_agent_healthy{agent="reviewer"}
        values: 1x10
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="TowlineServerUnhealthy", server="git"}', value: 1 }
          - { labels: '{alertname="TowlineAgentUnhealthy", agent="dev"}', value: 1 }

  - name: many failed calls, but not a small share or a small number
    interval: 1m
    input_series:
      - series: towline_mcp_request_duration_seconds_count{server="git", method="tools/call", outcome="ok"}
        values: 0+8x30
      - series: towline_mcp_request_duration_seconds_count{server="git", method="tools/call", outcome="error"}
        values: 0+2x30
      - series: towline_mcp_request_duration_seconds_count{server="files", method="tools/call", outcome="ok"}
        values: 0+99x30
      - series: towline_mcp_request_duration_seconds_count{server="files", method="tools/call", outcome="error"}
        values: 0+1x30
      - series: towline_mcp_request_duration_seconds_count{server="quiet", method="tools/call", outcome="error"}
        values: 0+1x30
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="TowlineCallsFailing", server="git"}', value: 1 }

  - name: server errors and refusals, but not clients' mistakes
    interval: 1m
    input_series:
      - series: towline_http_responses_total{instance="a", status="200"}
        values: 0+90x30
      - series: towline_http_responses_total{instance="a", status="503"}
        values: 0+10x30
      - series: towline_http_responses_total{instance="b", status="200"}
        values: 0+10x30
      - series: towline_http_responses_total{instance="b", status="404"}
        values: 0+90x30
      - series: towline_http_responses_total{instance="c", status="429"}
        values: 0+60x30
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="TowlineRequestsFailing", instance="a"}', value: 1 }
          - { labels: '{alertname="TowlineLimitReached", instance="c"}', value: 1 }

  - name: slow lists, but not slow calls
    interval: 1m
    input_series:
      - series: towline_mcp_request_duration_seconds_bucket{server="git", method="tools/list", le="5.0"}
        values: 0x30
      - series: towline_mcp_request_duration_seconds_bucket{server="git", method="tools/list", le="15.0"}
        values: 0+5x30
      - series: towline_mcp_request_duration_seconds_bucket{server="git", method="tools/list", le="+Inf"}
        values: 0+5x30
      - series: towline_mcp_request_duration_seconds_bucket{server="files", method="tools/list", le="5.0"}
        values: 0+5x30
      - series: towline_mcp_request_duration_seconds_bucket{server="files", method="tools/list", le="15.0"}
        values: 0+5x30
      - series: towline_mcp_request_duration_seconds_bucket{server="files", method="tools/list", le="+Inf"}
        values: 0+5x30
      - series: towline_mcp_request_duration_seconds_bucket{server="build", method="tools/call", le="5.0"}
        values: 0x30
      - series: towline_mcp_request_duration_seconds_bucket{server="build", method="tools/call", le="15.0"}
        values: 0+5x30
      - series: towline_mcp_request_duration_seconds_bucket{server="build", method="tools/call", le="+Inf"}
        values: 0+5x30
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="TowlineServerSlow", server="git"}', value: 1 }

  - name: an inbox that is left alone, but not a busy one
    interval: 1m
    input_series:
      - series: towline_approvals_pending{instance="a"}
        values: 1x40
      - series: towline_approval_wait_seconds_count{instance="a", state="approved"}
        values: 7x40
      - series: towline_approvals_pending{instance="b"}
        values: 3x40
      - series: towline_approval_wait_seconds_count{instance="b", state="approved"}
        values: 0+1x40
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="TowlineApprovalsWaiting", instance="a"}', value: 1 }

  - name: what was given up, until it is dealt with
    interval: 1m
    input_series:
      - series: towline_messages_dead
        values: 1x10 0x5
      - series: towline_notifications_dead
        values: 2x10 0x5
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="TowlineDeadLetters"}', value: 1 }
          - { labels: '{alertname="TowlineNotificationsUndelivered"}', value: 1 }
      - expr: *firing
        eval_time: 12m
        exp_samples: []

  - name: a queue that never empties, but not bursts
    interval: 1m
    input_series:
      - series: towline_server_queued{server="git"}
        values: 4x20
      - series: towline_server_queued{server="files"}
        values: 90x7 0 90x11
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - { labels: '{alertname="TowlineServerSaturated", server="git"}', value: 1 }
