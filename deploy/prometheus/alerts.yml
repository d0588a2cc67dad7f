# Every master and escalation worker reports the same gauges, from the database, so rules take their `max`.
# A counter has no series before its first event, which `increase` therefore misses and `unless` finds.
groups:
  - name: sandward-services
    rules:
      - alert: SandwardDown
        expr: up{job="sandward"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't be scraped."
      - alert: SandwardBotDown
        # A bot is optional, so one that has not run for a day is not missed.
        expr: up{job="sandward-bot"} == 0 and max_over_time(up{job="sandward-bot"}[1d]) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The bot at {{ $labels.instance }} can't be scraped."
      - alert: SandwardBackendFailing
        expr: sum by (backend) (increase(sandward_backend_errors_total[10m])) > 5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.backend }} backend keeps failing. Run `sandward doctor`."
      - alert: SandwardGatewayFailing
        expr: |
          sum by (protocol) (rate(sandward_gateway_request_duration_seconds_count{code=~"UNAVAILABLE|INTERNAL|UNKNOWN"}[5m]))
            / sum by (protocol) (rate(sandward_gateway_request_duration_seconds_count[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the gateway's {{ $labels.protocol }} requests fail."
      - alert: SandwardBotCannotSend
        expr: max by (platform) (sandward_bot_outbox_oldest_age_seconds) > 600
        labels: {severity: critical}
        annotations:
          summary: "A message has waited over 10 minutes to be sent to {{ $labels.platform }}."

  - name: sandward-agents
    rules:
      - alert: SandwardQueueLong
        expr: max by (tenant, handler) (sandward_task_queue_depth{state="queued", handler!="human"}) > 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 20 tasks of {{ $labels.tenant }} wait for {{ $labels.handler }}. See its `concurrency`."
      - alert: SandwardAgentSlow
        expr: |
          histogram_quantile(0.5,
            sum by (handler, le) (rate(sandward_task_handler_duration_seconds_bucket{handler!="human"}[1h]))) > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Half of the tasks stay with {{ $labels.handler }} for over 15 minutes."
      - alert: SandwardMostTasksEscalate
        expr: |
          sum by (tenant) (increase(sandward_task_transitions_total{status="HUMAN_WORKING"}[1h])) > 10
            and sum by (tenant) (increase(sandward_task_transitions_total{status="HUMAN_WORKING"}[1h]))
              / sum by (tenant) (increase(sandward_task_transitions_total{status="INIT"}[1h])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over half of the tasks of {{ $labels.tenant }} reach a person."
      - alert: SandwardModelQuotaSpent
        expr: |
          sum by (agent) (
            increase(gen_ai_client_operation_duration_seconds_count{error_type="insufficient_quota"}[30m]) > 0
            or (gen_ai_client_operation_duration_seconds_count{error_type="insufficient_quota"}
              unless gen_ai_client_operation_duration_seconds_count offset 30m))
        labels: {severity: critical}
        annotations:
          summary: "The quota of {{ $labels.agent }}'s model is spent, so its tasks pass it by."
      - alert: SandwardModelFailing
        # An overflow is mended by trimming, and a cancellation is no fault of the model's.
        expr: |
          sum by (agent) (rate(gen_ai_client_operation_duration_seconds_count{
              error_type!~"|context_length_exceeded|insufficient_quota|CancelledError"}[10m]))
            / sum by (agent) (rate(gen_ai_client_operation_duration_seconds_count[10m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of {{ $labels.agent }}'s calls of its model fail."

  - name: sandward-people
    rules:
      - alert: SandwardTaskWaiting
        expr: max by (tenant) (sandward_task_oldest_age_seconds) > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A task of {{ $labels.tenant }} has waited over 4 hours for a person."
      - alert: SandwardTicketWaiting
        expr: max by (tenant) (sandward_ticket_oldest_age_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: "A ticket of {{ $labels.tenant }} has waited over 15 minutes for a decision."
      - alert: SandwardTicketExpired
        expr: |
          sum by (tenant) (
            increase(sandward_ticket_decision_duration_seconds_count{decision="expired"}[30m]) > 0
            or (sandward_ticket_decision_duration_seconds_count{decision="expired"}
              unless sandward_ticket_decision_duration_seconds_count offset 30m))
        labels: {severity: warning}
        annotations:
          summary: "A ticket of {{ $labels.tenant }} has expired with no decision."
