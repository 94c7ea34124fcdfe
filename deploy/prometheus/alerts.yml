# Alerts for Towline. After a change, run `promtool test rules alerts.test.yml`.
groups:
  - name: towline
    rules:
      - alert: TowlineDown
        expr: up{job="towline"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Towline at {{ $labels.instance }} can't be scraped"
          description: >-
            Run `towline status` there, and read the daemon's log. If it is running, check that the scrape's key has
            not expired.

      - alert: TowlineDatabaseDown
        expr: towline_database_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The database of Towline at {{ $labels.instance }} does not answer"
          description: >-
            Check the disk of the data folder, or PostgreSQL and the way to it. The daemon's log has the error.

      - alert: TowlineServerUnhealthy
        expr: towline_server_healthy == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The MCP server {{ $labels.server }} has failed and not started again"
          description: "See why with `towline status`, correct its command or URL, then run `towline reload`."

      - alert: TowlineAgentUnhealthy
        expr: towline_agent_healthy == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The agent {{ $labels.agent }} is in error"
          description: >-
            See why with `towline status`, correct that, then run `towline agent start {{ $labels.agent }}`.

      # A few calls say little, so it takes 20.
      - alert: TowlineCallsFailing
        expr: |
          sum by (job, instance, server) (
            rate(towline_mcp_request_duration_seconds_count{method="tools/call", outcome="error"}[10m])
          ) / sum by (job, instance, server) (
            rate(towline_mcp_request_duration_seconds_count{method="tools/call"}[10m])
          ) > 0.1 and sum by (job, instance, server) (
            increase(towline_mcp_request_duration_seconds_count{method="tools/call"}[10m])
          ) >= 20
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.server }} fail"
          description: >-
            These are protocol errors and timeouts, not errors that a tool reports. Look for the server's name in the
            daemon's log.

      - alert: TowlineRequestsFailing
        expr: |
          sum by (job, instance) (rate(towline_http_responses_total{status=~"5.."}[10m]))
            / sum by (job, instance) (rate(towline_http_responses_total[10m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the responses of {{ $labels.instance }} are server errors"
          description: "Find the failed requests in the daemon's log, and check its disk and its database."

      # Lists stand in for calls, which may rightly take minutes or be held for a person.
      - alert: TowlineServerSlow
        expr: |
          histogram_quantile(0.95,
            sum by (job, instance, server, le) (rate(towline_mcp_request_duration_seconds_bucket{method=~".+/list"}[10m]))
          ) > 5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The MCP server {{ $labels.server }} takes over 5 s to list what it has"
          description: "Check its CPU and memory on the dashboard. If it is slow to start, raise its `idle_timeout`."

      - alert: TowlineApprovalsWaiting
        expr: |
          towline_approvals_pending > 0 unless on (job, instance) sum by (job, instance) (
            increase(towline_approval_wait_seconds_count{state=~"approved|modified|rejected"}[5m])
          ) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Approvals wait at {{ $labels.instance }}, and nobody has decided one for 30 minutes"
          description: >-
            Review them in the console or with `towline approvals`, and check that notifications reach someone.

      - alert: TowlineDeadLetters
        expr: towline_messages_dead > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Messages to agents at {{ $labels.instance }} were given up"
          description: "List them at /api/v1/messages?state=dead, then retry or discard each."

      - alert: TowlineNotificationsUndelivered
        expr: towline_notifications_dead > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Notifications from {{ $labels.instance }} were given up"
          description: >-
            See why with `towline notifications`, correct the `[[notify]]` target, then retry or discard each.

      - alert: TowlineServerSaturated
        expr: towline_server_queued > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Calls to {{ $labels.server }} have been queueing for 15 minutes"
          description: "Raise its `concurrency` or its `pool`, or give the busiest key a `rate`."

      - alert: TowlineLimitReached
        expr: sum by (job, instance) (rate(towline_http_responses_total{status="429"}[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Towline at {{ $labels.instance }} keeps refusing requests that are over a limit"
          description: >-
            Each refusal names its limit. Slow that client down, or raise the limit in `[limits]` or on its key.
