image:
  # Where you pushed the image built from the Dockerfile.
  repository: tutti
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# admit, or observe: only watch and report, with no webhooks and read-only rights to users' objects.
mode: admit
# For mode observe: how long a gang that states no grace period may run in part.
gracePeriod: 10m

# One replica leads. All serve the webhooks.
replicas: 2

# Allocate a gang's DRA devices before releasing it. If false, its pods are only pinned to their nodes.
holdDevices: true
# Retries that may begin each minute in the whole cluster.
restartsPerMinute: 10
# How long the scheduler may refuse a released member before Tutti steps in.
backstopSeconds: 6
logLevel: info
# The pods' port that the API server calls. A private GKE cluster's firewall admits only 443 and 10250.
webhookPort: 9443

# Each replica keeps every pod, node and device in memory. A CPU limit would delay the webhooks.
resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 2Gi

priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

crds:
  # They are upgraded with the chart, and stay when it is uninstalled.
  install: true

admissionPolicies:
  # Without them, whoever may edit a pod can lift its gate.
  enabled: true

progress:
  # Namespaces whose ServiceAccounts may report their own pod's progress.
  namespaces: []

# Past use of GPUs counts in the fair share, and fades by half in this time, such as 7d. If empty, it does not count.
usageHalfLife: ""

history:
  # How long records are kept, in hours, days or weeks. At least a day.
  retention: 400d
  postgres:
    # A Secret in Tutti's namespace whose key `uri` names a database. If empty, history is kept in the cluster.
    secretName: ""

nodeHealth:
  # Presets, and TYPE=STATUS of further node conditions that mean a fault. * stands for any text.
  conditions: [nvsentinel, eks, node-problem-detector]
  # Presets, and KEY=VALUE of further node labels that mean a fault.
  labels: [autopilot]
  # Presets, and KEY or KEY=VALUE of further labels and taints that announce maintenance.
  maintenance: [gke, autopilot, tutti]
  # If more nodes than this report a fault, they are only used last.
  maxAvoidedPercent: 25

telemetry:
  # A Prometheus that scrapes dcgm-exporter, such as http://prometheus.monitoring:9090. If empty, none is read.
  prometheusUrl: ""

provisioning:
  # The rights that a Queue's spec.provisioning needs: to create ProvisioningRequests, and pods in Tutti's namespace.
  enabled: false
  # The image of placeholder pods. If empty, Kubernetes' pause image.
  placeholderImage: ""

certManager:
  # If false, Tutti issues and rotates its webhook certificate itself.
  enabled: false
  # An issuer that fills in ca.crt. If empty, the chart creates one.
  issuerRef: {}

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}

dashboard:
  # A ConfigMap for Grafana's sidecar.
  enabled: false
  labels:
    grafana_dashboard: "1"

networkPolicy:
  enabled: false
  # NetworkPolicy peers that cover the API servers, such as {ipBlock: {cidr: 10.0.0.0/28}}. Required if enabled.
  webhooksFrom: []
  # Peers that may read /metrics. Empty means anybody.
  metricsFrom: []
