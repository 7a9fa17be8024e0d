{{- /* `helm upgrade --reuse-values` gives none of the values that an earlier chart lacked. */}}
{{- $webhookPort := .Values.webhookPort | default 9443 | int }}
{{- $admits := ne .Values.mode "observe" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- /* A switch of mode replaces the Deployment, which the hook before it may have scaled to zero. */}}
  {{- include "tutti.metadata" (list . (ternary "tutti" "tutti-observer" $admits)) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # Time for the Service to reach a new pod before an old one goes.
  minReadySeconds: 3
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "tutti.selector" . | nindent 6 }}
  template:
    metadata:
      {{- include "tutti.podMetadata" (list . "operator") | nindent 6 }}
    spec:
      serviceAccountName: tutti
      {{- include "tutti.pod" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "tutti.selector" . | nindent 14 }}
      containers:
        - name: tutti
          {{- include "tutti.container" . | nindent 10 }}
          args:
            - run
            - --address=$(POD_IP)
            - --log-level={{ .Values.logLevel }}
            {{- with (.Values.history).retention }}
            - --history-retention={{ . }}
            {{- end }}
            {{- if $admits }}
            - --restarts-per-minute={{ .Values.restartsPerMinute }}
            - --backstop-seconds={{ .Values.backstopSeconds }}
            {{- with .Values.usageHalfLife }}
            - --usage-half-life={{ . }}
            {{- end }}
            - --webhook-port={{ $webhookPort }}
            {{- if not .Values.holdDevices }}
            - --no-hold-devices
            {{- end }}
            {{- with (.Values.telemetry).prometheusUrl }}
            - {{ printf "--prometheus-url=%s" . | quote }}
            {{- end }}
            {{- with (.Values.provisioning).placeholderImage }}
            - {{ printf "--placeholder-image=%s" . | quote }}
            {{- end }}
            {{- with .Values.nodeHealth }}
            {{- range $key, $signals := pick . "conditions" "labels" "maintenance" }}
            - {{ printf "--node-%s=%s" $key (join "," $signals) | quote }}
            {{- end }}
            {{- if hasKey . "maxAvoidedPercent" }}
            - --max-avoided-percent={{ .maxAvoidedPercent }}
            {{- end }}
            {{- end }}
            {{- if .Values.certManager.enabled }}
            - --external-certificate
            {{- end }}
            {{- else }}
            - --observe
            - --grace-period={{ .Values.gracePeriod | default "10m" }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            {{- with ((.Values.history).postgres).secretName }}
            - name: TUTTI_POSTGRES_URI
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: uri
            {{- end }}
          ports:
            {{- if $admits }}
            - name: webhooks
              containerPort: {{ $webhookPort }}
            {{- end }}
            - name: metrics
              containerPort: 8080
          startupProbe:
            httpGet:
              port: metrics
              path: /healthz
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet:
              port: metrics
              path: /healthz
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              port: metrics
              # The API server can call the webhooks only once a pod is ready.
              path: /readyz?exclude=webhooks
            periodSeconds: 2
            timeoutSeconds: 3
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        # OpenSSL reads a key only from a file.
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 8Mi
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tutti.metadata" (list . "tutti" (include "tutti.selector" . | fromYaml)) | nindent 2 }}
spec:
  selector:
    {{- include "tutti.selector" . | nindent 4 }}
  ports:
    {{- if $admits }}
    - name: webhooks
      port: 443
      targetPort: webhooks
    {{- end }}
    - name: metrics
      port: 8080
      targetPort: metrics
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tutti.metadata" (list . "tutti") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tutti.selector" . | nindent 6 }}
{{- end }}
---
# The operator fills it in. It is part of the chart so that it goes with it.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "tutti.metadata" (list . "tutti") | nindent 2 }}
