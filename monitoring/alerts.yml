# Prometheus alert rules. They expect the scrape job to be named `intaked`.
groups:
  - name: intaked
    rules:
      - alert: IntakedDown
        expr: up{job="intaked"} == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "intaked does not answer. See `systemctl status intaked`." }
      - alert: IntakedInboundUnavailable
        expr: intaked_inbound_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.inbound }} cannot be watched. See `intaked status`." }
      - alert: IntakedDeliveryDeferred
        expr: intaked_deferred_files > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.inbound }} cannot file a delivery. See `intaked status`." }
      - alert: IntakedLogStalled
        expr: intaked_log_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "intaked cannot write its log, so no event reaches anybody. See /healthz." }
      - alert: IntakedLedgerUnavailable
        expr: intaked_ledger_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "intaked cannot use its database, and files nothing. See `intaked check`." }
      - alert: IntakedLedgerReplaced
        expr: increase(intaked_events_total{event="ledger.replaced"}[15m]) > 0
        labels: { severity: critical }
        annotations: { summary: "intaked's ledger was deleted or replaced. Duplicates may be accepted." }
      - alert: IntakedDeliveryMissing
        expr: intaked_overdue_deliveries > 0
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.inbound }} has missed a deadline. See `intaked status`." }
      - alert: IntakedDeliveryRefused
        expr: increase(intaked_deliveries_total{outcome!="accepted"}[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.inbound }} has a {{ $labels.outcome }} delivery. See `intaked history`." }
      - alert: IntakedDeliveryStuck
        expr: intaked_stuck_files > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.inbound }} has a stuck file. See `intaked status`." }
      - alert: IntakedHookOwed
        expr: intaked_owed_hooks > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "A hook of {{ $labels.inbound }} keeps failing. See `intaked status`." }
      - alert: IntakedReloadFailed
        expr: increase(intaked_events_total{event="daemon.reload_failed"}[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: "intaked runs on its old config. See `intaked check`." }
