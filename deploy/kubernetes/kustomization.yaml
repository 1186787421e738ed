# kubectl apply -k deploy/kubernetes, with the files that docs/farm.md makes in secrets/ beside this file. The
# certificate must be for the name "hone-server". Point `images` at your own registry.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hone
resources: [namespace.yaml, server.yaml, pools/icelake, pools/graviton]
images:
  - name: hone
    newTag: 0.2.0
secretGenerator:
  - name: hone-server
    files: [secrets/client.token, secrets/worker.token, secrets/server.crt, secrets/server.key]
  - name: hone-worker
    files: [secrets/worker.token, secrets/ca.crt]
