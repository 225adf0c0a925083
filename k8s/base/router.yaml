apiVersion: apps/v1
kind: Deployment
metadata:
  name: router
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: memshard, app.kubernetes.io/component: router}
  template:
    metadata:
      labels: {app.kubernetes.io/name: memshard, app.kubernetes.io/component: router}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9470"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: memshard, app.kubernetes.io/component: router}
      containers:
        - name: router
          image: memshard
          args:
            - router
            - --host=0.0.0.0
            - --port=7470
            - --http-port=7471
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --shard-address={shard}.shards.$(POD_NAMESPACE).svc:7480
            - --shard-tls-ca=/tls/ca.crt
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: cluster}
            - secretRef: {name: admin-key}
          ports:
            - {name: grpc, containerPort: 7470}
            - {name: http, containerPort: 7471}
            - {name: metrics, containerPort: 9470}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Time for the Service to stop sending new connections here.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "1", memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: router-tls}
---
apiVersion: v1
kind: Service
metadata:
  name: router
spec:
  selector: {app.kubernetes.io/name: memshard, app.kubernetes.io/component: router}
  ports:
    - {name: grpc, port: 7470}
    - {name: http, port: 7471}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: router
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: router}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: router
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: memshard, app.kubernetes.io/component: router}
