# Nothing else gets in. Egress stays open, since only you know where the bucket and the model are.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shards-from-routers-and-shards
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: memshard, app.kubernetes.io/component: shard}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: memshard}
      ports: [{port: stream}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: routers-from-clients
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: memshard, app.kubernetes.io/component: router}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {memshard-client: "true"}
      ports: [{port: grpc}, {port: http}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metrics-from-monitoring
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: memshard}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: metrics}]
