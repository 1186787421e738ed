# One kind of CPU. For another, copy this folder, and choose its nodes by any label that they have.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../worker]
nameSuffix: -icelake
labels:
  - pairs: {app.kubernetes.io/instance: icelake}
    includeSelectors: true
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/nodeSelector
        value: {node.kubernetes.io/instance-type: c6i.2xlarge}
