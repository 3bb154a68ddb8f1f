# An endless job in three processes.
apiVersion: v1
kind: Service
metadata:
  name: endless
spec:
  clusterIP: None
  # No process is ready until all have found each other by these names.
  publishNotReadyAddresses: true
  selector:
    app: endless
  ports:
    - name: cluster
      port: 7000
    - name: web
      port: 8081
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: endless
spec:
  serviceName: endless
  replicas: 3
  # No process can work before all have started.
  podManagementPolicy: Parallel
  # Two versions of a job must not meet. After a change: kubectl delete pods -l app=endless
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      app: endless
  template:
    metadata:
      labels:
        app: endless
        app.kubernetes.io/part-of: hurtig
    spec:
      # SIGTERM takes a checkpoint first.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: job
          image: hurtig-job
          imagePullPolicy: IfNotPresent
          args:
            - --hosts=endless-0.endless:7000,endless-1.endless:7000,endless-2.endless:7000
            - --process-index=$(PROCESS_INDEX)
            - --parallelism=2
            - -Dtaskmanager.bind-host=0.0.0.0
            - --web=0.0.0.0:8081
            - --state-dir=/shared/endless/state
            - --input=tcp://events:9000
            - --output=/shared/endless/output
          env:
            - name: PROCESS_INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - name: HURTIG_CLUSTER_SECRET
              valueFrom:
                secretKeyRef:
                  name: hurtig
                  key: cluster-secret
            - name: HURTIG_WEB_TOKEN
              valueFrom:
                secretKeyRef:
                  name: hurtig
                  key: web-token
          ports:
            - name: cluster
              containerPort: 7000
            - name: web
              containerPort: 8081
          # The monitor starts with `execute`. This gives the program ten minutes to get there.
          startupProbe:
            httpGet: { path: /health, port: web }
            periodSeconds: 2
            failureThreshold: 300
          # Not /ready, or a slow restore and a wait for another process would be killed.
          livenessProbe:
            httpGet: { path: /health, port: web }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /ready, port: web }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "2"
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: shared
              mountPath: /shared
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: shared
          persistentVolumeClaim:
            claimName: hurtig
        - name: scratch
          emptyDir: {}
