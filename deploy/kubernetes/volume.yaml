# Input, output and state. All pods mount it, so it needs a storage class such as NFS or CephFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hurtig
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
