# promtool test rules alerts.test.yaml: every alert fires for a job in trouble, and none for a good one.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="hurtig", instance="bad"}', values: 0x30 }
      - { series: 'up{job="hurtig", instance="good"}', values: 1x28 0 1 }
      - { series: 'flink_jobmanager_job_isStuck{job_name="bad"}', values: 1x30 }
      - { series: 'flink_jobmanager_job_isStuck{job_name="good"}', values: 0x28 1 1 }
      - { series: 'flink_jobmanager_job_numRestarts{job_name="bad"}', values: 0+1x30 }
      - { series: 'flink_jobmanager_job_numRestarts{job_name="good"}', values: 9x25 10x4 }
      - { series: 'flink_jobmanager_job_numberOfFailedCheckpoints{job_name="bad"}', values: 0x25 1x4 }
      - { series: 'flink_jobmanager_job_numberOfFailedCheckpoints{job_name="good"}', values: 1x30 }
      - { series: 'flink_taskmanager_job_task_operator_pendingRecords{job_name="bad"}', values: 0+50000x30 }
      - { series: 'flink_taskmanager_job_task_operator_pendingRecords{job_name="good"}', values: 900000-1000x30 }
      - { series: 'flink_taskmanager_job_task_operator_watermarkLag{job_name="bad"}', values: 0+60000x30 }
      - { series: 'flink_taskmanager_job_task_operator_watermarkLag{job_name="good"}', values: 5000x30 }
      - { series: 'flink_taskmanager_job_task_operator_numLateRecordsDropped{job_name="bad"}', values: 0x25 1x4 }
      - { series: 'flink_taskmanager_job_task_operator_numLateRecordsDropped{job_name="good"}', values: 7x30 }
      - { series: 'flink_taskmanager_job_task_operator_numDeadLetters{job_name="bad"}', values: 0x25 1x4 }
      - { series: 'flink_taskmanager_job_task_operator_numDeadLetters{job_name="good"}', values: 7x25 0x4 }
    promql_expr_test:
      - expr: count by (job_name, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{instance="bad"}', value: 1 }
          - { labels: '{job_name="bad"}', value: 7 }
