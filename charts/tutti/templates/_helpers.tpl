{{/* Names are fixed: a cluster has one Tutti, and the operator finds its Service, Secret and webhooks by them. */}}

{{- define "tutti.labels" -}}
app.kubernetes.io/name: tutti
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "tutti.selector" -}}
app.kubernetes.io/name: tutti
app.kubernetes.io/component: operator
{{- end }}

{{/* Metadata. Takes (list $ NAME), and optionally further labels. */}}
{{- define "tutti.clusterMetadata" -}}
name: {{ index . 1 }}
labels:
  {{- $more := ternary (last .) dict (eq (len .) 3) }}
  {{- merge dict $more (include "tutti.labels" (first .) | fromYaml) | toYaml | nindent 2 }}
{{- end }}

{{- define "tutti.metadata" -}}
{{ include "tutti.clusterMetadata" . }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* A generated manifest with the chart's labels. Takes (list $ MANIFEST). */}}
{{- define "tutti.generated" -}}
{{- $_ := set (last .).metadata "labels" (include "tutti.labels" (first .) | fromYaml) }}
---
{{ toYaml (last .) }}
{{- end }}

{{/* The body of a binding. Takes (list $ ROLE_KIND ROLE ACCOUNT). */}}
{{- define "tutti.grant" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 }}
subjects:
  - kind: ServiceAccount
    name: {{ index . 3 }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "tutti.podMetadata" -}}
{{- $values := (first .).Values -}}
labels:
  {{- merge (dict "app.kubernetes.io/name" "tutti" "app.kubernetes.io/component" (last .)) $values.podLabels | toYaml | nindent 2 }}
{{- with $values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What the operator's pods and the hooks' pods have in common. */}}
{{- define "tutti.pod" -}}
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "tutti.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* Takes the events on which Helm creates the object. */}}
{{- define "tutti.hook" -}}
annotations:
  helm.sh/hook: {{ . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{/* The spec of a Job that runs one command. Takes (list $ ACCOUNT ARGUMENTS). */}}
{{- define "tutti.hookJob" -}}
backoffLimit: 1
template:
  metadata:
    {{- include "tutti.podMetadata" (list (first .) (first (last .))) | nindent 4 }}
  spec:
    serviceAccountName: {{ index . 1 }}
    restartPolicy: Never
    {{- include "tutti.pod" (first .) | nindent 4 }}
    {{- with (first .).Values.affinity.nodeAffinity }}
    affinity:
      nodeAffinity:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    containers:
      - name: tutti
        args: {{ last . | toJson }}
        {{- include "tutti.container" (first .) | nindent 8 }}
{{- end }}

{{/*
Where AKS has added to a webhook's namespaceSelector it owns the field, and applying any other value on the
server side is a conflict. Takes (list WEBHOOK INSTALLED_SELECTOR), and changes the webhook.
*/}}
{{- define "tutti.keepAksSelector" -}}
{{- $others := list }}
{{- range (last .).matchExpressions }}
{{- if not (or (eq .key "control-plane") (hasPrefix "kubernetes.azure.com/" .key)) }}
{{- $others = append $others . }}
{{- end }}
{{- end }}
{{- $wanted := (first .).namespaceSelector }}
{{- if and $wanted (eq (toJson $wanted) (toJson (set (deepCopy (last .)) "matchExpressions" $others))) }}
{{- $_ := set (first .) "namespaceSelector" (last .) }}
{{- end }}
{{- end }}
