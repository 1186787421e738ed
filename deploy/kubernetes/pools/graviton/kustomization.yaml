# One kind of CPU. For another, copy this folder, and choose its nodes by any label that they have.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../worker]
nameSuffix: -graviton
labels:
  - pairs: {app.kubernetes.io/instance: graviton}
    includeSelectors: true
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/nodeSelector
        value: {node.kubernetes.io/instance-type: c7g.2xlarge}
