# For a Prometheus in the jobs' namespace, with the secret `hurtig` mounted at /etc/hurtig. Its
# service account must be allowed to get, list and watch pods there.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: hurtig
    scrape_interval: 15s
    authorization:
      credentials_file: /etc/hurtig/web-token
    # Without Kubernetes, replace all that follows with:
    #   static_configs: [{ targets: ["a:8081", "b:8081", "c:8081"] }]
    kubernetes_sd_configs:
      - role: pod
        # Every pod that is found is sent the token.
        namespaces:
          own_namespace: true
        selectors:
          - role: pod
            label: app.kubernetes.io/part-of=hurtig
    # Process 0 has the whole job's metrics. The others are scraped for `up`.
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: web
        action: keep
      - source_labels: [__meta_kubernetes_pod_phase]
        regex: Succeeded
        action: drop
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: instance
