groups:
  - name: elbowroom
    rules:
      - alert: ElbowroomNoController
        expr: absent(elbowroom_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No controller is the leader, so no run is diagnosed and no hold is released.
      - alert: ElbowroomHoldOverdue
        expr: max(elbowroom_overdue_holds) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A job is held past its limit, and the controller cannot release it. Run elbowroom pause.
      - alert: ElbowroomNoWebhook
        expr: absent(elbowroom_certificate_expiry_timestamp_seconds > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No webhook is serving, so jobs are admitted without predictions, tuning or steering.
      - alert: ElbowroomWebhookFailsOpen
        expr: sum(rate(apiserver_admission_webhook_fail_open_count{name=~".*[.]elbowroom[.]io"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server gets no answer from the webhook in time, and admits objects without it.
      - alert: ElbowroomWebhookErrors
        expr: sum(rate(elbowroom_review_seconds_count{outcome="error"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Admission reviews are failing, and their objects are admitted unchanged. The webhook's log has the errors.
      - alert: ElbowroomCertificateEnding
        expr: min(elbowroom_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within 14 days, and should have been renewed.
      - alert: ElbowroomWatchSilent
        expr: max by (pod) (elbowroom_watch_silent_seconds) > 120
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} is receiving no watch events from the API server, so its caches may be stale."
      - alert: ElbowroomRequestsRefused
        expr: sum(rate(elbowroom_api_requests_total{code=~"401|403|422|429|5.."}[10m])) / sum(rate(elbowroom_api_requests_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server rejects over 10% of Elbowroom's requests.
      - alert: ElbowroomKubeletsSilent
        expr: sum(elbowroom_silent_nodes) / sum(elbowroom_nodes) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 20% of the nodes report no statistics, so no executor is moved off them.
      - alert: ElbowroomLogsUnreadable
        expr: sum(increase(elbowroom_attempts_ended_total{event_log=~"Unreadable|TooSlow|NotLearned"}[1h])) > 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Event logs are not being added to job profiles. Run kubectl elbowroom doctor.
      - alert: ElbowroomPaused
        expr: max(elbowroom_paused) == 1
        for: 24h
        labels: {severity: info}
        annotations:
          summary: Elbowroom has been paused for a day.
