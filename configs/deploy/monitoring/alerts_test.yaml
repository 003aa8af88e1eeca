# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy fleet is quiet
    interval: 1m
    input_series:
      - {series: 'leasegate_ready{instance="a"}', values: 1x30}
      - {series: 'leasegate_reload_refused{instance="a"}', values: 0x30}
      - {series: 'leasegate_info{instance="a",config_hash="1"}', values: 1x30}
      - {series: 'leasegate_info{instance="b",config_hash="1"}', values: 1x30}
      - {series: 'leasegate_mints_total{service="crm",result="failed"}', values: 0x30}
      - {series: 'leasegate_requests_total{service="crm",status="2xx"}', values: 0+1000x30}
      - {series: 'leasegate_requests_total{service="crm",status="5xx"}', values: 0+10x30}
      - {series: 'leasegate_scrubbed_total{service="crm"}', values: 3x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - name: every alert can fire
    interval: 1m
    input_series:
      - {series: 'leasegate_ready{instance="a"}', values: 0x30}
      - {series: 'leasegate_info{instance="a",config_hash="1"}', values: 1x30}
      - {series: 'leasegate_info{instance="b",config_hash="2"}', values: 1x30}
      - {series: 'leasegate_mints_total{service="crm",result="failed"}', values: 0+1x30}
      - {series: 'leasegate_requests_total{service="crm",status="2xx"}', values: 0+100x30}
      - {series: 'leasegate_requests_total{service="crm",status="5xx"}', values: 0+10x30}
      - {series: 'leasegate_refusals_total{service="crm",code="policy_denied"}', values: 0+600x30}
      - {series: 'leasegate_refusals_total{service="crm",code="revocation_failed"}', values: 0x15 1x15}
      - {series: 'leasegate_scrubbed_total{service="crm"}', values: 0x15 1x15}
      - {series: 'leasegate_events_total{event="quarantine",decision="quarantined"}', values: 0x15 1x15}
      - {series: leasegate_fleet_pending_approvals, values: 1x30}
      - {series: 'leasegate_reload_refused{instance="a"}', values: 1x30}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 20m
        exp_samples: [{labels: "{}", value: 11}]
