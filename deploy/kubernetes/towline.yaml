# Three nodes on one PostgreSQL database. docs/guides/deploy.md says how to make the Secret `towline`, and what to change.
apiVersion: v1
kind: ConfigMap
metadata:
  name: towline
  labels:
    app.kubernetes.io/name: towline
data:
  towline.toml: |
    database = "${DATABASE_URL}"
    # An IPv6 address needs brackets here, and `--listen [::]:8003`.
    advertise = "http://${POD_IP}:8003"
    # The Service's names. Behind an Ingress, set public_url and trusted_proxies too.
    allowed_hosts = [
      "towline",
      "towline.${POD_NAMESPACE}",
      "towline.${POD_NAMESPACE}.svc",
      "towline.${POD_NAMESPACE}.svc.cluster.local",
    ]

    [limits]
    drain_delay = "10s"
    drain = "20s"

    # Whoever has DATABASE_URL can approve anything. Give each server, runner and agent that you add this line too.
    [runners.default]
    inherit_env = ["PATH", "HOME"]
---
# For clients. No request needs sticky routing.
apiVersion: v1
kind: Service
metadata:
  name: towline
  labels:
    app.kubernetes.io/name: towline
spec:
  selector:
    app.kubernetes.io/name: towline
  ports:
    - name: http
      port: 8003
      targetPort: http
---
# Names each pod, ready or not, such as for scraping its metrics.
apiVersion: v1
kind: Service
metadata:
  name: towline-nodes
  labels:
    app.kubernetes.io/name: towline
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: towline
  ports:
    - name: http
      port: 8003
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: towline
  labels:
    app.kubernetes.io/name: towline
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: towline
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: towline
  labels:
    app.kubernetes.io/name: towline
spec:
  serviceName: towline-nodes
  replicas: 3
  # No node needs another in order to start. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: towline
  template:
    metadata:
      labels:
        app.kubernetes.io/name: towline
    spec:
      # drain_delay, drain and the servers' grace of 5 s, with 10 s to spare.
      terminationGracePeriodSeconds: 45
      # Runs would be able to read the token.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise each mount opens the token files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: towline
      containers:
        - name: towline
          image: registry.example.com/towline:VERSION
          ports:
            - name: http
              containerPort: 8003
          env:
            # The daemon makes its folder private, which it can't do to the volume's top: root owns that.
            - name: TOWLINE_DATA_DIR
              value: /var/lib/towline/data
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: towline
                  key: database-url
            - name: TOWLINE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef:
                  name: towline
                  key: admin-token
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          # Five minutes, since a first start may migrate the database.
          startupProbe:
            httpGet:
              path: /livez
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          # Patient, since a restart ends the node's runs.
          livenessProbe:
            httpGet:
              path: /livez
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # It must notice within drain_delay.
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          # Servers, runs and agents count towards these.
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/towline
              readOnly: true
            - name: data
              mountPath: /var/lib/towline
      volumes:
        - name: config
          configMap:
            name: towline
  # A node is known by its data folder, so a new pod on the same claim is the same node.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            # Finished runs' logs take up to limits.keep_runs_size, 10 GiB, and live ones more.
            storage: 20Gi
