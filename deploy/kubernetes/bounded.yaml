# A bounded job in three processes.
apiVersion: v1
kind: Service
metadata:
  name: bounded
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: bounded
  ports:
    - name: cluster
      port: 7000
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
          ports:
            - name: cluster
              containerPort: 7000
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
