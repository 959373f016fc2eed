# Prometheus alert rules for troupe. They expect its scrape job to be named troupe.
groups:
  - name: troupe
    rules:
      - alert: TroupeDown
        expr: up{job="troupe"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: The front process is gone or unreachable. If recovery gave up, the last log entry has the cause.
      - alert: TroupeNotServing
        expr: sum by (job, instance) (troupe_serving) == 0 and sum by (job, instance) (troupe_restarts_total) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has been recovering for five minutes"
          description: /debug/incidents has the cause. A new keeper reloads the weights, which can take minutes.
      - alert: TroupeEngineDown
        expr: troupe_serving == 0 and on (job, instance) sum by (job, instance) (troupe_serving) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Engine {{ $labels.engine }} of {{ $labels.instance }} has not served for five minutes"
          description: The others have its load, and /ready stays 200. It is tried again by itself. /debug/state has the cause.
      - alert: TroupeStalled
        expr: >-
          sum by (job, instance, engine) (troupe_requests{state=~"waiting|prefilling|decoding"}) > 0
          and on (job, instance, engine) rate(troupe_step_seconds_count[2m]) == 0
          and on (job, instance, engine) troupe_serving == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has requests but runs no steps"
          description: Save /debug/state and the timeline of a waiting request, then restart the server and report it.
      - alert: TroupeInvariantViolated
        expr: increase(troupe_invariant_violations_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The checker refused a transition on {{ $labels.instance }}"
          description: The fault was stopped before it took effect, but it is a bug. Report it with the file of the incident, from the debug page.
      - alert: TroupeRestartingOften
        expr: increase(troupe_restarts_total{scope!="request"}[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting at {{ $labels.scope }} scope"
          description: Streams survive, but each restart is a pause. /debug/incidents has the causes.
      - alert: TroupeRequestsFailing
        expr: >-
          sum by (job, instance) (rate(vllm:request_success_total{finished_reason="error"}[10m]))
          / sum by (job, instance) (rate(vllm:request_success_total[10m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail on {{ $labels.instance }}"
          description: Failed requests are always traced. Search the collector for error=true.
      - alert: TroupeTurningRequestsAway
        expr: sum by (job, instance, reason) (rate(troupe_requests_refused_total{status="429"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers 429: {{ $labels.reason }}"
          description: Add a replica, or raise the limit that the error's message names.
      - alert: TroupeRefusingBadRequests
        expr: >-
          sum by (job, instance) (rate(troupe_requests_refused_total{status=~"4..",status!="429"}[10m]))
          / sum by (job, instance) (rate(http_requests_total{handler=~"/v1/.*|/tokenize|/detokenize|none"}[10m])) > 0.2
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.instance }} are refused for their own mistakes"
          description: A client may have a wrong key, model or context length. The log's outcome=refused lines say which.
      - alert: TroupeQueueing
        expr: >-
          histogram_quantile(0.95, sum by (job, instance, le) (rate(vllm:request_queue_time_seconds_bucket[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests wait {{ $value | humanizeDuration }} to start on {{ $labels.instance }}"
          description: A trace's waiting span says for what. Add a replica, or raise that limit.
      - alert: TroupePreempting
        expr: rate(vllm:num_preemptions_total[10m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is short of KV pages"
          description: Raise --gpu-memory-utilization or --kv-offloading-size, or lower --max-num-seqs.
      - alert: TroupeGPUMemoryErrors
        expr: increase(troupe_gpu_uncorrected_memory_errors_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} has uncorrectable memory errors"
          description: troupe reloads the weights and goes on. Drain the node and have the card checked.
      - alert: TroupeLosingTraces
        expr: rate(troupe_traces_dropped_total[10m]) + rate(troupe_trace_exports_failed_total[10m]) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} cannot deliver its traces"
          description: Serving is not affected. Check the collector, or sample with OTEL_TRACES_SAMPLER.
