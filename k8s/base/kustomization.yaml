apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: memshard
resources:
  - namespace.yaml
  - shards.yaml
  - router.yaml
  - network.yaml
images:
  # Where you pushed the image.
  - {name: memshard, newName: memshard, newTag: 0.1.0}
configMapGenerator:
  # Any setting of `memshard shard --help` or `memshard router --help` can go here.
  - name: settings
    literals:
      - MEMSHARD_BUCKET=s3://your-bucket
      - MEMSHARD_BUCKET_REGION=us-east-1
      - MEMSHARD_INITIAL_SHARDS=4
      - MEMSHARD_CACHE_MB=1024
      - MEMSHARD_METRICS_HOST=0.0.0.0
      - MEMSHARD_METRICS_PORT=9470
# ../make-secrets.sh writes these files. Routers get no master key, and shards no admin key.
secretGenerator:
  - {name: cluster, envs: [secrets/cluster.env, secrets/bucket.env]}
  - {name: master-key, envs: [secrets/master.env]}
  - {name: admin-key, envs: [secrets/admin.env]}
  - name: shard-tls
    files: [tls.crt=secrets/shard.crt, tls.key=secrets/shard.key, secrets/ca.crt]
  - name: router-tls
    files: [tls.crt=secrets/router.crt, tls.key=secrets/router.key, secrets/ca.crt]
