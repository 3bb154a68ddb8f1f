# A bounded job in three processes.
apiVersion: v1
kind: Service
metadata:
  name: bounded
spec:
  clusterIP: None
  # No process is ready until all have found each other by these names.
  publishNotReadyAddresses: true
  selector:
    app: bounded
  ports:
    - name: cluster
      port: 7000
    - name: web
      port: 8081
---
apiVersion: batch/v1
kind: Job
metadata:
  name: bounded
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 12
  template:
    metadata:
      labels:
        app: bounded
        app.kubernetes.io/part-of: hurtig
    spec:
      subdomain: bounded
      restartPolicy: OnFailure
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
          # A process that leaves for SIGTERM exits with 0, which would count its index as done.
          command:
            - sh
            - -c
            - job "$@" & trap 'kill $!; wait $!; exit 143' TERM; wait $!
            - sh
          args:
            - --hosts=bounded-0.bounded:7000,bounded-1.bounded:7000,bounded-2.bounded:7000
            - --process-index=$(PROCESS_INDEX)
            - --parallelism=2
            - -Dtaskmanager.bind-host=0.0.0.0
            - --web=0.0.0.0:8081
            - --state-dir=/shared/bounded/state
            - --input=/shared/input
            - --output=/shared/bounded/output
          env:
            - name: PROCESS_INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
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
