# Two small shards, for a trial or a few thousand users.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: memshard
resources: [../../base]
replicas:
  - {name: shard, count: 2}
configMapGenerator:
  - name: settings
    behavior: merge
    literals: [MEMSHARD_INITIAL_SHARDS=2, MEMSHARD_CACHE_MB=256]
patches:
  - target: {kind: StatefulSet, name: shard}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value: {requests: {cpu: 250m, memory: 896Mi}, limits: {memory: 896Mi}}
      - op: replace
        path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage
        value: 10Gi
  - target: {kind: Deployment, name: router}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests/cpu, value: 250m}
  - target: {kind: HorizontalPodAutoscaler, name: router}
    patch: |
      - {op: replace, path: /spec/maxReplicas, value: 3}
