apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
  - tutti.yaml
images:
  # Set newName to where you pushed the image.
  - name: tutti
    newName: tutti
