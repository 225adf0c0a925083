# Prometheus alert rules. List this file under `rule_files`, or use it as a PrometheusRule's spec.
groups:
  - name: memshard
    rules:
      - alert: MemshardCallsFail
        expr: >-
          sum(rate(memshard_call_errors_total{role="router",
          reason=~"UNAVAILABLE|DEADLINE_EXCEEDED|INTERNAL"}[5m]))
          / sum(rate(memshard_calls_total{role="router"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of calls fail. `memshard cluster status` names a shard that is down.
      - alert: MemshardOverloaded
        expr: >-
          sum(rate(memshard_call_errors_total{role="router", reason="OVERLOADED"}[5m]))
          / sum(rate(memshard_calls_total{role="router"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of calls are refused. Add shards, or look at the tenants' rate limit.
      - alert: MemshardRecallIsSlow
        expr: >-
          histogram_quantile(0.99, sum by (le)
          (rate(memshard_calls_within_total{role="router", method="Recall"}[5m]))) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The slowest 1% of recalls take over 200 ms.
      - alert: MemshardDataIsDamaged
        # A reason's series appears with its first error, which `increase` would miss.
        expr: memshard_call_errors_total{role="router", reason="DATA_LOSS"} > 0
        labels: {severity: critical}
        annotations:
          summary: A scope is damaged or its key is missing. Run `memshard wal verify`.
      - alert: MemshardBackupLags
        expr: memshard_shipping_lag_s > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.shard }} cannot ship its log, so recent writes are on one disk only."
      - alert: MemshardBucketIsDown
        expr: memshard_bucket_ok == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.shard }} cannot reach the bucket: no erase, archive or backup."
      - alert: MemshardDiskIsFilling
        expr: memshard_disk_full > 0 or predict_linear(memshard_disk_free_bytes[6h], 86400) < 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.shard }} is full, or will be within a day."
      - alert: MemshardPurgeIsLate
        expr: memshard_purge_overdue_s > 1800
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.shard }} has not destroyed forgotten data on time."
      - alert: MemshardJobsFail
        expr: increase(memshard_jobs_failed_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs fail on {{ $labels.shard }}. Check the model endpoint, then retry them."
      - alert: MemshardResizeIsStuck
        expr: max(memshard_resizing) > 0 unless sum(rate(memshard_scopes_given_total[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A resize makes no progress. It needs every old and new shard, and the bucket.
