# Alert rules for nestjs-pool. List this file under rule_files in prometheus.yml.
# Database pools and other pools name some metrics differently, so those rules match both.
# A collector adds _seconds to the names of times, and the JavaScript exporter does not.
groups:
  - name: nestjs-pool
    rules:
      - alert: PoolTimesOut
        expr: label_join(rate({__name__=~"(db_client_connection|nestjs_pool_object)_timeouts_total"}[2m]), "pool", "", "db_client_connection_pool_name", "nestjs_pool_name") > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Borrows from the pool {{ $labels.pool }} keep timing out on {{ $labels.instance }}.
          description: The POOL_TIMEOUT entries in the log name the longest holders.

      - alert: PoolRefusesBorrows
        expr: rate(nestjs_pool_object_rejections_total{error_type!="POOL_CLOSED"}[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The pool {{ $labels.nestjs_pool_name }} keeps refusing borrows with {{ $labels.error_type }} on {{ $labels.instance }}.

      - alert: PoolCannotMakeObjects
        expr: rate(nestjs_pool_object_create_failures_total[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The pool {{ $labels.nestjs_pool_name }} keeps failing to make objects on {{ $labels.instance }}.
          description: The CREATE_FAILED entries in the log have the backend's error.

      - alert: PoolWaitsAreLong
        expr: '{__name__=~"nestjs_pool_recent_wait_time(_seconds)?", nestjs_pool_percentile="p95"} > 0.5'
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: One borrow in twenty waits {{ $value | humanizeDuration }} or more for the pool {{ $labels.nestjs_pool_name }} on {{ $labels.instance }}.

      - alert: PoolLeaseIsOld
        expr: '{__name__=~"nestjs_pool_oldest_lease_age(_seconds)?"} > 600'
        labels: { severity: warning }
        annotations:
          summary: A lease of the pool {{ $labels.nestjs_pool_name }} has been held for {{ $value | humanizeDuration }} on {{ $labels.instance }}.
          description: The admin page names its holder.

      - alert: PoolReclaimedALeak
        expr: increase(nestjs_pool_object_abandoned_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: The pool {{ $labels.nestjs_pool_name }} took an object back from its holder on {{ $labels.instance }}.

      - alert: PoolIsLeftPaused
        expr: nestjs_pool_paused == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The pool {{ $labels.nestjs_pool_name }} has been paused for five minutes on {{ $labels.instance }}.

      - alert: PoolBudgetIsUnreachable
        # A pool that has closed reports zeros.
        expr: nestjs_pool_budget_reachable == 0 and nestjs_pool_budget_limit > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: The pool {{ $labels.nestjs_pool_name }} cannot reach the budget {{ $labels.nestjs_pool_budget_name }} from {{ $labels.instance }}.
