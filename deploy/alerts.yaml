# Prometheus alert rules for Drover; docs/troubleshoot.md says what to do about each.
# They need no particular job name. Where one Prometheus sees several clusters, give each a `cluster` label.
groups:
  - name: drover
    rules:
      - alert: DroverAbsent
        expr: absent(drover_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Drover can be scraped.
      - alert: DroverNoLeader
        expr: max by (cluster) (drover_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica of Drover leads, so nothing is placed or failed over.
      - alert: DroverNoStandby
        expr: count by (cluster) (drover_leader) < 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Drover has one replica, so the loss of its node would hold up every failover.
      - alert: DroverLeaderFlapping
        expr: sum by (cluster) (increase(drover_leader_terms_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: Drover has begun {{ $value | printf "%.0f" }} terms of leadership in 15 minutes.
      - alert: DroverFenced
        expr: sum by (cluster) (rate(drover_writes_total{result="fenced"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The API server keeps refusing the writes of Drover's leader.
      - alert: DroverCacheStale
        expr: max by (cluster, instance) (drover_cache_age_seconds) > 15
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The replica {{ $labels.instance }} has a watch that is {{ $value | humanizeDuration }} behind, and cannot lead.
      - alert: DroverApiErrors
        expr: >-
          sum by (cluster, purpose) (rate(drover_api_errors_total{cause=~"timeout|transport|throttled|server"}[5m]))
          / sum by (cluster, purpose) (rate(drover_api_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Of Drover's {{ $labels.purpose }} requests to the API server, {{ $value | humanizePercentage }} fail.
      - alert: DroverBacklog
        expr: max by (cluster) (drover_queue_depth) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: For 15 minutes Drover has had more to write than the API server takes.
      # Drover has already done the waiting for this one.
      - alert: DroverNodeDown
        expr: max by (cluster) (drover_nodes{phase="Down"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "Nodes that are Down: {{ $value }}."
      - alert: DroverBrakeOn
        expr: max by (cluster) (drover_brake) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Most nodes are silent or not ready, so Drover holds failovers back.
      - alert: DroverFailoverSlow
        expr: histogram_quantile(0.9, sum by (cluster, le) (rate(drover_failover_duration_seconds_bucket[30m]))) > 60
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the failovers of the last 30 minutes took more than a minute.
      - alert: DroverInstancesMissing
        expr: max by (cluster) (drover_instances_missing) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Wanted instances that have no pod on a live node: {{ $value }}."
      - alert: DroverInstancesBlocked
        expr: max by (cluster, reason) (drover_instances_blocked) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Instances held back with the reason {{ $labels.reason }}: {{ $value }}."
