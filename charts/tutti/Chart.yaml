apiVersion: v2
name: tutti
description: All-or-nothing admission of distributed GPU jobs, DRA devices included
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.30.0-0'
