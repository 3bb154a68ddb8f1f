# No job starts with these values. Make the secret without a file instead:
#   kubectl create secret generic hurtig \
#     --from-literal=cluster-secret="$(openssl rand -hex 32)" \
#     --from-literal=web-token="$(openssl rand -hex 32)"
apiVersion: v1
kind: Secret
metadata:
  name: hurtig
stringData:
  cluster-secret: change me
  web-token: ""
