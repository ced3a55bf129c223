apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - workers.yaml
  - replicas.yaml
  - services.yaml
images:
  - name: cordstream
    newName: cordstream  # where you pushed the image
    newTag: 0.1.0
# The name carries a hash of the file, so a change of config restarts the pods.
configMapGenerator:
  - name: cordstream
    files: [cordstream.toml]
