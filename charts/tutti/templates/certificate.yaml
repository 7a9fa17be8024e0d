{{- if ne .Values.mode "observe" }}
{{- if not .Values.certManager.enabled }}
# The operator fills it in. It is part of the chart so that it goes with it.
apiVersion: v1
kind: Secret
metadata:
  {{- include "tutti.metadata" (list . "tutti-webhook-tls") | nindent 2 }}
{{- else }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "tutti.metadata" (list . "tutti") | nindent 2 }}
spec:
  secretName: tutti-webhook-tls
  dnsNames: [tutti.{{ .Release.Namespace }}.svc]
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    {{- .Values.certManager.issuerRef | default (dict "name" "tutti") | toYaml | nindent 4 }}
{{- if not .Values.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "tutti.metadata" (list . "tutti-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
# An authority that keeps its key, so that callers trust a renewed certificate at once.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "tutti.metadata" (list . "tutti-ca") | nindent 2 }}
spec:
  secretName: tutti-ca
  commonName: tutti-ca
  isCA: true
  duration: 87600h
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Never
  issuerRef:
    name: tutti-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "tutti.metadata" (list . "tutti") | nindent 2 }}
spec:
  ca:
    secretName: tutti-ca
{{- end }}
{{- end }}
{{- end }}
