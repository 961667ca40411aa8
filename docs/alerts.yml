# Prometheus alert rules for nestjs-breakwater/otel. metrics.md explains them.
# Series with breakwater_mode="observe" say what a policy would have done, so no rule reads them.
groups:
  - name: nestjs-breakwater
    rules:
      # Half-open counts, so that a failed probe does not restart the wait. A circuit that no one calls pages no one.
      - alert: BreakwaterCircuitOpen
        expr: |
          sum by (job, breakwater_dependency) (breakwater_circuit_state{breakwater_state=~"open|half-open", breakwater_mode!="observe"}) > 0
          and
          sum by (job, breakwater_dependency) (rate(breakwater_refusals_total{breakwater_reason="circuit-open", breakwater_mode!="observe"}[5m])) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'The circuit of {{ $labels.breakwater_dependency }} is refusing calls on {{ $value }} replica(s).'
          description: The dependency is failing, or its circuit was forced open. It closes by itself once its probes succeed.

      - alert: BreakwaterCallsFailing
        expr: |
          sum by (job, breakwater_dependency) (rate(breakwater_calls_total{breakwater_outcome=~"failure|deadline|all-targets-failed"}[5m]))
          /
          (sum by (job, breakwater_dependency) (rate(breakwater_calls_total[5m])) > 0.1)
          > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $value | humanizePercentage }} of calls to {{ $labels.breakwater_dependency }} fail or run out of time.'
          description: Callers get these errors, after any retries. breakwater_retry_withheld_total says why no more were made.

      # This is the alert for the circuits of keys, since one bad key among many is no outage.
      - alert: BreakwaterCallsShed
        expr: |
          sum by (job, breakwater_dependency, breakwater_reason) (rate(breakwater_refusals_total{breakwater_reason=~"bulkhead-full|rate-limited|too-many-waiting|circuit-open", breakwater_mode!="observe"}[5m]))
          / ignoring (breakwater_reason) group_left ()
          (sum by (job, breakwater_dependency) (rate(breakwater_calls_total[5m])) > 0.1)
          > 0.05
          unless on (job, breakwater_dependency)
          sum by (job, breakwater_dependency) (breakwater_circuit_state{breakwater_state=~"open|half-open", breakwater_mode!="observe"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $value | humanizePercentage }} of calls to {{ $labels.breakwater_dependency }} are refused: {{ $labels.breakwater_reason }}.'
          description: The dependency has slowed down, traffic has grown, the limit is too low, or the circuits of many keys are open. Check its latency before you raise the limit.

      - alert: BreakwaterTimeouts
        expr: |
          sum by (job, breakwater_dependency) (rate(breakwater_timeouts_total{breakwater_mode!="observe"}[5m]))
          /
          (sum by (job, breakwater_dependency) (rate(breakwater_calls_total[5m])) > 0.1)
          > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Timeouts are at {{ $value | humanizePercentage }} of calls to {{ $labels.breakwater_dependency }}.'
          description: Retries may still hide them. Compare breakwater_attempt_duration with the deadline.

      - alert: BreakwaterFallbacksServing
        expr: |
          sum by (job, breakwater_dependency) (rate(breakwater_fallbacks_total{breakwater_mode!="observe"}[5m]))
          /
          (sum by (job, breakwater_dependency) (rate(breakwater_calls_total[5m])) > 0.1)
          > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of calls to {{ $labels.breakwater_dependency }} go to a fallback.'
          description: Callers may see no error, but their answers do not come from the dependency.

      - alert: BreakwaterRetryBudgetSpent
        expr: |
          sum by (job, breakwater_dependency) (rate(breakwater_retry_withheld_total{breakwater_reason=~"budget|failure-rate", breakwater_mode!="observe"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'The retry budget of {{ $labels.breakwater_dependency }} is withholding retries.'
          description: Too many attempts fail for retries to help. A larger budget would add load to a failing dependency.

      - alert: BreakwaterOverloaded
        expr: sum by (job) (breakwater_inbound_overloaded{breakwater_mode!="observe"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} replica(s) have more requests than they can serve, and shed the lowest priorities.'
          description: Add replicas, or find the route that takes the time. breakwater_inbound_shed_total has the counts.

      - alert: BreakwaterCriticalRequestsShed
        expr: |
          sum by (job) (rate(breakwater_inbound_shed_total{breakwater_priority="critical", breakwater_mode!="observe"}[5m])) > 0.1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Critical requests are being shed.
          description: They alone are more than the replicas can serve. Add replicas, or mark fewer routes critical.

      # Replicas that share a store report the same figure, hence max.
      - alert: BreakwaterIdempotencyStoreFilling
        expr: max by (job, breakwater_limit) (breakwater_idempotency_fullness) >= 0.8
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'The idempotency store, or one caller, is at {{ $value | humanizePercentage }} of its limit on {{ $labels.breakwater_limit }}.'
          description: At the limit on records new keys are refused, and at that on bytes old responses are dropped. Raise maxRecords, maxBytes or callerShare, or lower ttlMs.

      # A full store hovers just under 1, as old keys expire.
      - alert: BreakwaterIdempotencyStoreFull
        expr: max by (job) (breakwater_idempotency_fullness{breakwater_limit="records"}) >= 0.99
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The idempotency store, or one caller, is out of room for keys.
          description: Requests with a new Idempotency-Key are refused at the limit. Raise maxRecords or callerShare.
