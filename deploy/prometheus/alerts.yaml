# The times and limits are a start. Fit them to your job.
groups:
  - name: hurtig
    rules:
      - alert: HurtigProcessDown
        expr: up{job="hurtig"} == 0 or absent(up{job="hurtig"})
        for: 2m
      - alert: HurtigStuck
        expr: max by (job_name) (flink_jobmanager_job_isStuck) == 1
        for: 5m
      - alert: HurtigRestartsOften
        expr: sum by (job_name) (increase(flink_jobmanager_job_numRestarts[15m])) > 3
      - alert: HurtigCheckpointsFail
        expr: sum by (job_name) (increase(flink_jobmanager_job_numberOfFailedCheckpoints[15m])) > 0
      - alert: HurtigBacklogGrows
        expr: >-
          sum by (job_name) (deriv(flink_taskmanager_job_task_operator_pendingRecords[10m])) > 0
          and sum by (job_name) (flink_taskmanager_job_task_operator_pendingRecords) > 100000
        for: 15m
      - alert: HurtigWatermarkLags
        expr: max by (job_name) (flink_taskmanager_job_task_operator_watermarkLag) > 10 * 60 * 1000
        for: 5m
      # Each restart begins new series, so these two add up first.
      - alert: HurtigLateRecords
        expr: >-
          delta(sum by (job_name, operator_name)
          (flink_taskmanager_job_task_operator_numLateRecordsDropped)[15m:1m]) > 0
      - alert: HurtigDeadLetters
        expr: >-
          increase(sum by (job_name, operator_name)
          (flink_taskmanager_job_task_operator_numDeadLetters)[15m:1m]) > 0
