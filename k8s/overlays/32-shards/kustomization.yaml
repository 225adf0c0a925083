apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: memshard
resources: [../../base]
replicas:
  - {name: shard, count: 32}
configMapGenerator:
  - name: settings
    behavior: merge
    literals: [MEMSHARD_INITIAL_SHARDS=32, MEMSHARD_CACHE_MB=4096]
patches:
  - target: {kind: StatefulSet, name: shard}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value: {requests: {cpu: "1", memory: 6656Mi}, limits: {memory: 6656Mi}}
      - op: replace
        path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage
        value: 200Gi
  - target: {kind: HorizontalPodAutoscaler, name: router}
    patch: |
      - {op: replace, path: /spec/minReplicas, value: 4}
      - {op: replace, path: /spec/maxReplicas, value: 32}
