# For `promtool test rules`. Each case has series that must raise an alert, beside some that must not.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: services
    interval: 1m
    input_series:
      - {series: 'up{job="sandward", instance="master"}', values: 1x9 0x50}
      - {series: 'up{job="sandward", instance="restarted"}', values: 1x38 0 1x20}
      - {series: 'up{job="sandward-bot", instance="died"}', values: 1x9 0x50}
      - {series: 'up{job="sandward-bot", instance="unused"}', values: 0x60}
      - {series: 'sandward_backend_errors_total{backend="docker"}', values: 0+2x60}
      - {series: 'sandward_backend_errors_total{backend="process"}', values: 90x60}
      - {series: 'sandward_gateway_request_duration_seconds_count{protocol="e2b", code="OK"}', values: 0+9x60}
      - {series: 'sandward_gateway_request_duration_seconds_count{protocol="e2b", code="UNAVAILABLE"}', values: 0+1x60}
      - {series: 'sandward_gateway_request_duration_seconds_count{protocol="http", code="NOT_FOUND"}', values: 0+9x60}
      - {series: 'sandward_bot_outbox_oldest_age_seconds{platform="matrix"}', values: 0+60x60}
      - {series: 'sandward_bot_outbox_oldest_age_seconds{platform="max"}', values: 5x60}
    promql_expr_test:
      - expr: count by (alertname, instance, backend, protocol, platform) (ALERTS{alertstate="firing"})
        eval_time: 39m
        exp_samples:
          - {labels: '{alertname="SandwardDown", instance="master"}', value: 1}
          - {labels: '{alertname="SandwardBotDown", instance="died"}', value: 1}
          - {labels: '{alertname="SandwardBackendFailing", backend="docker"}', value: 1}
          - {labels: '{alertname="SandwardGatewayFailing", protocol="e2b"}', value: 1}
          - {labels: '{alertname="SandwardBotCannotSend", platform="matrix"}', value: 1}

  - name: agents
    interval: 1m
    input_series:
      - {series: 'sandward_task_queue_depth{tenant="t", handler="a", state="queued"}', values: 30x60}
      - {series: 'sandward_task_queue_depth{tenant="t", handler="b", state="queued", instance="1"}', values: 15x60}
      - {series: 'sandward_task_queue_depth{tenant="t", handler="b", state="queued", instance="2"}', values: 15x60}
      - {series: 'sandward_task_queue_depth{tenant="t", handler="human", state="queued"}', values: 30x60}
      - {series: 'sandward_task_handler_duration_seconds_bucket{handler="a", le="900"}', values: 0+1x60}
      - {series: 'sandward_task_handler_duration_seconds_bucket{handler="a", le="3600"}', values: 0+9x60}
      - {series: 'sandward_task_handler_duration_seconds_bucket{handler="a", le="+Inf"}', values: 0+9x60}
      - {series: 'sandward_task_handler_duration_seconds_bucket{handler="b", le="900"}', values: 0+8x60}
      - {series: 'sandward_task_handler_duration_seconds_bucket{handler="b", le="3600"}', values: 0+9x60}
      - {series: 'sandward_task_handler_duration_seconds_bucket{handler="b", le="+Inf"}', values: 0+9x60}
      - {series: 'sandward_task_transitions_total{tenant="t", status="INIT"}', values: 0+3x60}
      - {series: 'sandward_task_transitions_total{tenant="t", status="HUMAN_WORKING"}', values: 0+2x60}
      - {series: 'sandward_task_transitions_total{tenant="busy", status="INIT"}', values: 0+30x60}
      - {series: 'sandward_task_transitions_total{tenant="busy", status="HUMAN_WORKING"}', values: 0+2x60}
      - {series: 'sandward_task_transitions_total{tenant="quiet", status="INIT"}', values: 0 1x59}
      - {series: 'sandward_task_transitions_total{tenant="quiet", status="HUMAN_WORKING"}', values: 0 1x59}
      - {series: 'gen_ai_client_operation_duration_seconds_count{agent="first", error_type="insufficient_quota"}', values: _x45 1x15}
      - {series: 'gen_ai_client_operation_duration_seconds_count{agent="again", error_type="insufficient_quota"}', values: 1x45 2x15}
      - {series: 'gen_ai_client_operation_duration_seconds_count{agent="paid", error_type="insufficient_quota"}', values: 7x60}
      - {series: 'gen_ai_client_operation_duration_seconds_count{agent="a"}', values: 0+1x60}
      - {series: 'gen_ai_client_operation_duration_seconds_count{agent="a", error_type="server_error"}', values: 0+1x60}
      - {series: 'gen_ai_client_operation_duration_seconds_count{agent="b"}', values: 0+1x60}
      - {series: 'gen_ai_client_operation_duration_seconds_count{agent="b", error_type="context_length_exceeded"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname, tenant, handler, agent) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="SandwardQueueLong", tenant="t", handler="a"}', value: 1}
          - {labels: '{alertname="SandwardAgentSlow", handler="a"}', value: 1}
          - {labels: '{alertname="SandwardMostTasksEscalate", tenant="t"}', value: 1}
          - {labels: '{alertname="SandwardModelQuotaSpent", agent="first"}', value: 1}
          - {labels: '{alertname="SandwardModelQuotaSpent", agent="again"}', value: 1}
          - {labels: '{alertname="SandwardModelFailing", agent="a"}', value: 1}

  - name: people
    interval: 1m
    input_series:
      - {series: 'sandward_task_oldest_age_seconds{tenant="t"}', values: 14000+60x60}
      - {series: 'sandward_task_oldest_age_seconds{tenant="prompt"}', values: 0+60x60}
      - {series: 'sandward_ticket_oldest_age_seconds{tenant="t"}', values: 0+60x60}
      - {series: 'sandward_ticket_oldest_age_seconds{tenant="prompt"}', values: 60x60}
      - {series: 'sandward_ticket_decision_duration_seconds_count{tenant="t", decision="expired"}', values: _x45 1x15}
      - {series: 'sandward_ticket_decision_duration_seconds_count{tenant="prompt", decision="expired"}', values: 1x60}
      - {series: 'sandward_ticket_decision_duration_seconds_count{tenant="prompt", decision="approved"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname, tenant) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="SandwardTaskWaiting", tenant="t"}', value: 1}
          - {labels: '{alertname="SandwardTicketWaiting", tenant="t"}', value: 1}
          - {labels: '{alertname="SandwardTicketExpired", tenant="t"}', value: 1}
