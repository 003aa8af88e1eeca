# Prometheus rules. They expect one fleet, scraped on its admin listeners as the job "leasegate".
groups:
  - name: leasegate
    rules:
      - alert: LeasegateDown
        expr: absent(leasegate_ready == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica is ready, so agents are refused.
          description: Ask /readyz why. The usual causes are Redis, the audit log's disk and a wrong master key.

      - alert: LeasegateReplicaNotReady
        expr: leasegate_ready == 0 or up{job="leasegate"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready, or does not answer."

      - alert: LeasegateMintsFailing
        expr: >-
          sum by (service) (rate(leasegate_mints_total{result="failed"}[10m]))
          / sum by (service) (rate(leasegate_mints_total[10m])) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Most mints for {{ $labels.service }} fail. Its tokens work until they expire.
          description: The log's "minting failed" lines give the provider's answer and a hint.

      - alert: LeasegateUpstreamErrors
        expr: >-
          sum by (service) (rate(leasegate_requests_total{status="5xx"}[5m]))
          / sum by (service) (rate(leasegate_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the requests to {{ $labels.service }} end in a 5xx.

      - alert: LeasegateManyRefusals
        expr: sum by (service, code) (rate(leasegate_refusals_total[5m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over five calls a second are refused with {{ $labels.code }}.
          description: "`leasegate audit tail --event refusal` shows whose they are."

      - alert: LeasegateRevocationUnconfirmed
        expr: sum(increase(leasegate_refusals_total{code="revocation_failed"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Redis did not confirm a crp/revoke. Repeat it, and look at Redis's replicas and disk.

      - alert: LeasegateCredentialReflected
        expr: sum by (service) (increase(leasegate_scrubbed_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} sent a credential back, and the gateway removed it."
          description: Find the outcome with `scrubbed` in the audit log, and take its route out of the service's scopes.

      - alert: LeasegateAgentQuarantined
        expr: sum(increase(leasegate_events_total{event="quarantine",decision="quarantined"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An agent was quarantined.
          description: "`leasegate quarantine list` shows which, and why."

      - alert: LeasegateApprovalsWaiting
        expr: max(leasegate_fleet_pending_approvals) > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: Requests have been waiting for an operator for ten minutes.

      - alert: LeasegateConfigurationsDiffer
        expr: count(count by (config_hash) (leasegate_info)) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Replicas run different configurations.
          description: A rollout has stalled, or their files differ.

      - alert: LeasegateReloadRefused
        expr: leasegate_reload_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its configuration file, so a change to it is not in force."
          description: It has logged "keeping the old configuration", with the reason.
