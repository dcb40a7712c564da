# promtool test rules monitoring/alerts.test.yml
rule_files: [alerts.yml]
tests:
  # All is well for five minutes, and then everything goes wrong at once.
  - interval: 1m
    input_series:
      - { series: 'up{job="intaked"}', values: 1x5 0x30 }
      - { series: 'intaked_inbound_up{inbound="acme"}', values: 1x5 0x30 }
      - { series: 'intaked_deferred_files{inbound="acme"}', values: 0x5 1x30 }
      - { series: 'intaked_overdue_deliveries{inbound="acme"}', values: 0x5 1x30 }
      - { series: 'intaked_stuck_files{inbound="acme"}', values: 0x5 1x30 }
      - { series: 'intaked_owed_hooks{inbound="acme"}', values: 0x5 1x30 }
      - { series: 'intaked_deliveries_total{inbound="acme",outcome="accepted"}', values: 0+1x36 }
      - { series: 'intaked_deliveries_total{inbound="acme",outcome="quarantined"}', values: 0x5 1x30 }
      - { series: 'intaked_events_total{event="daemon.reload_failed"}', values: 0x5 1x30 }
      - { series: 'intaked_events_total{event="ledger.replaced"}', values: 0x5 1x30 }
      - { series: 'intaked_log_up', values: 1x5 0x30 }
      - { series: 'intaked_ledger_up', values: 1x5 0x30 }
    promql_expr_test:
      - { eval_time: 5m, expr: ALERTS, exp_samples: [] }
      - eval_time: 12m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - { value: 1, labels: '{alertname="IntakedDown"}' }
          - { value: 1, labels: '{alertname="IntakedInboundUnavailable"}' }
          - { value: 1, labels: '{alertname="IntakedDeliveryDeferred"}' }
          - { value: 1, labels: '{alertname="IntakedLogStalled"}' }
          - { value: 1, labels: '{alertname="IntakedLedgerUnavailable"}' }
          - { value: 1, labels: '{alertname="IntakedLedgerReplaced"}' }
          - { value: 1, labels: '{alertname="IntakedDeliveryMissing"}' }
          - { value: 1, labels: '{alertname="IntakedDeliveryRefused"}' }
          - { value: 1, labels: '{alertname="IntakedDeliveryStuck"}' }
          - { value: 1, labels: '{alertname="IntakedReloadFailed"}' }
      - eval_time: 30m
        expr: count by (alertname) (ALERTS{alertstate="firing", severity="warning"})
        exp_samples:
          - { value: 1, labels: '{alertname="IntakedDeliveryStuck"}' }
          - { value: 1, labels: '{alertname="IntakedHookOwed"}' }
