# A pod's name is its name on the ring. `replicas` starts processes, and `memshard cluster add`
# gives them scopes; run `memshard cluster remove` before lowering it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shard
spec:
  replicas: 4
  serviceName: shards
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: memshard, app.kubernetes.io/component: shard}
  template:
    metadata:
      labels: {app.kubernetes.io/name: memshard, app.kubernetes.io/component: shard}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9470"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: memshard, app.kubernetes.io/component: shard}
      containers:
        - name: shard
          image: memshard
          args:
            - shard
            - --shard-name=$(POD_NAME)
            - --data=/data/shard
            - --listen=0.0.0.0:7480
            - --shard-address={shard}.shards.$(POD_NAMESPACE).svc:7480
            - --shard-tls-cert=/tls/tls.crt
            - --shard-tls-key=/tls/tls.key
            - --shard-tls-ca=/tls/ca.crt
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: cluster}
            - secretRef: {name: master-key}
          ports:
            - {name: stream, containerPort: 7480}
            - {name: metrics, containerPort: 9470}
          # A replay or a restore may take long, and liveness waits for it: up to an hour.
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 3600
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          # Memory is one and a half times MEMSHARD_CACHE_MB, plus 512 MiB.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: shard-tls}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: shards
spec:
  clusterIP: None
  # A shard has no stand-in, so its name should resolve as soon as it listens.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: memshard, app.kubernetes.io/component: shard}
  ports:
    - {name: stream, port: 7480}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shard
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: memshard, app.kubernetes.io/component: shard}
